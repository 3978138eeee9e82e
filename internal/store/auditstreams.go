package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lullwake/lullwake/internal/store/budget"
	"github.com/lullwake/lullwake/pkg/events"
)

const (
	// auditRetentionKey is the output stream's metadata that holds [Settings.AuditRetention].
	auditRetentionKey     = "lullwake.auditRetention"
	defaultAuditRetention = 90 * 24 * time.Hour
	// auditPart says what all tenants' audit streams share of the storage.
	auditPart = 64
)

// AuditStream names a tenant's audit record. Each has its own, so that NATS evicts only that tenant's entries.
func AuditStream(tenant string) string { return "LULLWAKE_AUDIT_" + tenant }

// auditLike is the output stream's config, with the retention that the audit streams are to follow.
func auditLike(out jetstream.StreamConfig) jetstream.StreamConfig {
	if out.MaxAge = defaultAuditRetention; out.Metadata[auditRetentionKey] != "" {
		out.MaxAge = time.Duration(numberIn(out.Metadata, auditRetentionKey))
	}
	return out
}

// ensureAudit makes a stream that does until [Store.FitAudit] gives it its tenant's share.
func (s *Store) ensureAudit(ctx context.Context, tenant string) error {
	out, err := s.info(ctx, events.OutStream)
	if err != nil {
		return err
	}
	return s.createAudit(ctx, tenant, auditLike(out.Config), 0)
}

func (s *Store) createAudit(ctx context.Context, tenant string, like jetstream.StreamConfig, size int64) error {
	config := jetstream.StreamConfig{
		Name: AuditStream(tenant), Description: "Lullwake: who asked for what", Subjects: []string{auditPrefix + tenant + ".>"},
		Storage: jetstream.FileStorage, Replicas: like.Replicas, MaxAge: like.MaxAge, MaxBytes: max(size, budget.MinCap),
		MaxMsgsPerSubject: 1, Discard: jetstream.DiscardOld, Duplicates: minDuplicateWindow, DenyDelete: true, Metadata: newStreamID(),
	}
	config.Metadata[likeKey], config.Metadata[capKey] = likeness(like), strconv.FormatInt(config.MaxBytes, 10)
	_, err := s.js.CreateStream(undated{ctx}, config)
	switch {
	case errors.Is(err, jetstream.ErrStreamNameAlreadyInUse):
		return nil
	case noRoom(err) && size > budget.MinCap:
		// It grows once there is room.
		return errors.Join(err, s.createAudit(ctx, tenant, like, 0))
	}
	return err
}

// FitAudit gives each tenant's audit stream its share of the storage, and every one the retention.
// No cap is lowered so far that it deletes entries.
func (s *Store) FitAudit(ctx context.Context, tenants map[string]Tenant) error {
	out, streams, err := s.streamsNamed(ctx, AuditStream(""))
	if err != nil {
		return err
	}
	like, budgets := auditLike(out), budgetsOf(StorageOf(out), tenants)
	shareOf := func(tenant string) int64 { return int64(float64(StorageOf(out)/auditPart) * budgets[tenant].Weight) }
	var failures []error
	note := func(tenant string, err error) {
		if err != nil {
			failures = append(failures, fmt.Errorf("the audit record of tenant %s: %w", tenant, err))
		}
	}
	for tenant, old := range streams {
		uncapped := following(old.Config, like)
		err := s.update(ctx, old.Config, capped(uncapped, int64(old.State.Bytes), shareOf(tenant)))
		if noRoom(err) {
			err = errors.Join(err, s.update(ctx, old.Config, uncapped))
		}
		note(tenant, err)
	}
	for tenant := range tenants {
		if streams[tenant] == nil {
			note(tenant, s.createAudit(ctx, tenant, like, shareOf(tenant)))
		}
	}
	return errors.Join(failures...)
}

// streamsNamed returns the config of the output stream, and by tenant the streams whose names have a prefix.
func (s *Store) streamsNamed(ctx context.Context, prefix string) (out jetstream.StreamConfig, streams map[string]*jetstream.StreamInfo, err error) {
	output, err := s.info(ctx, events.OutStream)
	if err != nil {
		return out, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	streams, all := map[string]*jetstream.StreamInfo{}, s.js.ListStreams(ctx)
	for info := range all.Info() {
		if tenant, ok := strings.CutPrefix(info.Config.Name, prefix); ok {
			streams[tenant] = info
		}
	}
	return output.Config, streams, cmp.Or(all.Err(), ctx.Err())
}

// HasAudit is false only for a tenant that is known to have no audit stream.
func (s *Store) HasAudit(ctx context.Context, tenant string) bool {
	_, err := s.stream(ctx, AuditStream(tenant))
	return !errors.Is(err, jetstream.ErrStreamNotFound)
}

// NoAuditStream reports whether NATS has refused for good to make a tenant's audit stream.
func NoAuditStream(err error) bool { return isBadConfig(err) }
