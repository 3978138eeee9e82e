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

	"github.com/lullwake/lullwake/internal/blob"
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

// AuditStream names a tenant's audit record. Each has its own, so that no other can fill it.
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
		MaxMsgsPerSubject: 1, Discard: jetstream.DiscardNew, Duplicates: minDuplicateWindow, DenyDelete: true, Metadata: newStreamID(),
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

// FitAudit gives each tenant's audit stream its share of the storage, with what [Store.FitObjects] has
// freed for it, and every one the retention. No cap is lowered so far that it refuses work.
func (s *Store) FitAudit(ctx context.Context, tenants map[string]Tenant) error {
	streams, err := s.tenantStreams(ctx)
	if err != nil {
		return err
	}
	like, budgets := auditLike(streams.out), budgetsOf(StorageOf(streams.out), tenants)
	var failures []error
	note := func(tenant string, err error) {
		if err != nil {
			failures = append(failures, fmt.Errorf("the audit record of tenant %s: %w", tenant, err))
		}
	}
	for tenant, old := range streams.audits {
		share, loan := streams.auditRoom(tenant, budgets[tenant])
		if objects := streams.objects[tenant]; objects != nil {
			loan = min(loan, max(0, budgets[tenant].Objects-objects.Config.MaxBytes))
		}
		uncapped := following(old.Config, like)
		uncapped.Discard = jetstream.DiscardNew
		// A share shrinks when a tenant is added, which must not stop this one.
		held := int64(old.State.Bytes)
		least := held / 2 * 3
		if old.Config.MaxBytes > 0 {
			least = min(least, old.Config.MaxBytes)
		}
		err := s.update(ctx, old.Config, capped(uncapped, held, max(share+loan, least)))
		if noRoom(err) {
			err = errors.Join(err, s.update(ctx, old.Config, uncapped))
		}
		note(tenant, err)
	}
	for tenant := range tenants {
		if streams.audits[tenant] == nil {
			share, _ := streams.auditRoom(tenant, budgets[tenant])
			note(tenant, s.createAudit(ctx, tenant, like, share))
		}
	}
	return errors.Join(failures...)
}

// tenantStreams are those that each tenant has to itself, by its name, and the config of the output stream.
type tenantStreams struct {
	out             jetstream.StreamConfig
	objects, audits map[string]*jetstream.StreamInfo
}

// auditRoom returns the share of a tenant's audit stream, and what it is to borrow from its object store.
func (t tenantStreams) auditRoom(tenant string, b budget.Budget) (share, loan int64) {
	share = max(int64(float64(StorageOf(t.out)/auditPart)*b.Weight), budget.MinCap)
	if audit := t.audits[tenant]; audit != nil {
		loan = b.AuditLoan(share, int64(audit.State.Bytes))
	}
	return share, loan
}

func (s *Store) tenantStreams(ctx context.Context) (tenantStreams, error) {
	output, err := s.info(ctx, events.OutStream)
	if err != nil {
		return tenantStreams{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	streams := tenantStreams{output.Config, map[string]*jetstream.StreamInfo{}, map[string]*jetstream.StreamInfo{}}
	all := s.js.ListStreams(ctx)
	for info := range all.Info() {
		if tenant, ok := strings.CutPrefix(info.Config.Name, blob.Stream("")); ok {
			streams.objects[tenant] = info
		} else if tenant, ok := strings.CutPrefix(info.Config.Name, AuditStream("")); ok {
			streams.audits[tenant] = info
		}
	}
	return streams, cmp.Or(all.Err(), ctx.Err())
}

// HasAudit is false only for a tenant that is known to have no audit stream.
func (s *Store) HasAudit(ctx context.Context, tenant string) bool {
	_, err := s.stream(ctx, AuditStream(tenant))
	return !errors.Is(err, jetstream.ErrStreamNotFound)
}

// NoAuditRoom reports whether a tenant's audit stream is full, or NATS has refused for good to make it.
func NoAuditRoom(err error) bool { return errors.Is(err, errAuditFull) || isBadConfig(err) }
