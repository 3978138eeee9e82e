package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/internal/blob"
	"github.com/lullwake/lullwake/internal/store/budget"
	"github.com/lullwake/lullwake/pkg/events"
)

// An object store's metadata has what Lullwake last gave it, so that an operator's own change can
// be told from that, and stays.
const (
	likeKey = "lullwake.like"
	capKey  = "lullwake.cap"
)

// Tenant is what the profile file says of a tenant's storage.
type Tenant struct {
	// Quota is its budget in bytes. Zero is the default share.
	Quota int64
	// FileSizes are published for its clients.
	FileSizes api.FileSizes
}

func budgetsOf(storage int64, tenants map[string]Tenant) map[string]budget.Budget {
	quotas := map[string]int64{}
	for name, tenant := range tenants {
		quotas[name] = tenant.Quota
	}
	return budget.Share(storage, quotas)
}

// EnsureObjects creates the tenant's object store, and has it follow a change in the retention or
// the copies of output.
func (s *Store) EnsureObjects(ctx context.Context, tenant string) error {
	out, err := s.info(ctx, events.OutStream)
	if err != nil {
		return err
	}
	existing, err := s.info(ctx, blob.Stream(tenant))
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		// This does until FitObjects gives it its tenant's share.
		return s.createObjects(ctx, tenant, out.Config, StorageOf(out.Config)/32, nil)
	}
	if err != nil {
		return err
	}
	return s.update(ctx, existing.Config, following(existing.Config, out.Config))
}

// FitObjects gives each tenant an object store with its share of the storage, and takes back the
// shares of tenants that have been removed. It goes on past a tenant for which that fails.
func (s *Store) FitObjects(ctx context.Context, tenants map[string]Tenant) error {
	streams, err := s.tenantStreams(ctx)
	if err != nil {
		return err
	}
	like, stores := streams.out, streams.objects
	budgets := budgetsOf(StorageOf(like), tenants)
	var failures []error
	note := func(tenant string, err error) {
		if err != nil {
			failures = append(failures, fmt.Errorf("the object store of tenant %s: %w", tenant, err))
		}
	}
	// Those that shrink make room for the others.
	for _, shrinking := range []bool{true, false} {
		for tenant, old := range stores {
			config := old.Config
			if wanted, present := tenants[tenant]; present {
				config = following(config, like)
				config.Metadata = withMetadata(config.Metadata, api.FileSizesKey, fileSizesText(wanted.FileSizes))
			}
			uncapped := config
			if StorageOf(like) > 0 {
				_, loan := streams.auditRoom(tenant, budgets[tenant])
				config = capped(config, int64(old.State.Bytes), budgets[tenant].Objects-loan)
			}
			if shrinking != (config.MaxBytes < old.Config.MaxBytes) {
				continue
			}
			err := s.update(ctx, old.Config, config)
			if noRoom(err) {
				err = errors.Join(err, s.update(ctx, old.Config, uncapped))
			}
			note(tenant, err)
		}
	}
	for tenant, wanted := range tenants {
		if stores[tenant] == nil {
			note(tenant, s.createObjects(ctx, tenant, like, budgets[tenant].Objects, wanted.FileSizes))
		}
	}
	return errors.Join(failures...)
}

// OutdatedObjects returns the tenants, present or removed, whose objects have not followed a
// change in the retention of output. [Store.EnsureObjects] corrects that.
func (s *Store) OutdatedObjects(ctx context.Context) (tenants []string, err error) {
	streams, err := s.tenantStreams(ctx)
	for _, tenant := range slices.Sorted(maps.Keys(streams.objects)) {
		if old := streams.objects[tenant].Config; following(old, streams.out).MaxAge != old.MaxAge {
			tenants = append(tenants, tenant)
		}
	}
	return tenants, err
}

func (s *Store) createObjects(ctx context.Context, tenant string, like jetstream.StreamConfig, size int64, files api.FileSizes) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	config := jetstream.ObjectStoreConfig{
		Bucket: events.ObjectBucket(tenant), Description: "Lullwake: large files",
		TTL: like.MaxAge, Replicas: like.Replicas, Storage: jetstream.FileStorage,
		Metadata: withMetadata(newStreamID(), api.FileSizesKey, fileSizesText(files)),
	}
	config.Metadata[likeKey] = likeness(like)
	if size > 0 {
		config.MaxBytes = max(size, budget.MinCap)
		config.Metadata[capKey] = strconv.FormatInt(config.MaxBytes, 10)
	}
	_, err := s.js.CreateObjectStore(ctx, config)
	switch {
	case errors.Is(err, jetstream.ErrBucketExists):
		return nil
	case noRoom(err) && size > budget.MinCap:
		// It grows once there is room.
		return errors.Join(err, s.createObjects(ctx, tenant, like, budget.MinCap, files))
	}
	return err
}

func fileSizesText(files api.FileSizes) string {
	if len(files) == 0 {
		return ""
	}
	text, _ := json.Marshal(files) // a map of numbers always encodes
	return string(text)
}

func likeness(out jetstream.StreamConfig) string {
	return fmt.Sprintf("%s %d", out.MaxAge, out.Replicas)
}

// following returns an object store's config with what has changed in the output stream's.
func following(config, out jetstream.StreamConfig) jetstream.StreamConfig {
	was, is := strings.Fields(config.Metadata[likeKey]), strings.Fields(likeness(out))
	if slices.Equal(was, is) {
		return config
	}
	// If it is not known what has changed, it only ever gets more.
	known := len(was) == len(is)
	longer := config.MaxAge > 0 && (out.MaxAge == 0 || out.MaxAge > config.MaxAge)
	if known && was[0] != is[0] || !known && longer {
		if config.MaxAge = out.MaxAge; out.MaxAge > 0 {
			config.Duplicates = min(defaultDuplicateWindow, out.MaxAge)
		}
	}
	if known && was[1] != is[1] || !known && out.Replicas > config.Replicas {
		config.Replicas = out.Replicas
	}
	config.Metadata = withMetadata(config.Metadata, likeKey, likeness(out))
	return config
}

// capped returns an object store's config with a cap of size, or as near to it as deletes nothing.
func capped(config jetstream.StreamConfig, held, size int64) jetstream.StreamConfig {
	if config.MaxBytes > 0 && config.MaxBytes != numberIn(config.Metadata, capKey) {
		return config
	}
	size = max(size, budget.MinCap)
	if held > 0 && (config.MaxBytes <= 0 || size < config.MaxBytes) {
		// An upload may be under way.
		const arriving = 16 << 20
		if size = max(size, held+min(held/4, arriving)); config.MaxBytes > 0 {
			size = min(size, config.MaxBytes)
		}
	}
	config.MaxBytes, config.Metadata = size, withMetadata(config.Metadata, capKey, strconv.FormatInt(size, 10))
	return config
}
