// Package vault stores snapshots: their chunks in packs in a bucket, and a catalog of them in NATS.
// It trusts neither the runner that sends chunks nor the bucket that returns them. The rules for
// what is kept are in package keep, and the format is in docs/snapshots.md.
//
// An error that is the asker's to hear is a [*wire.Failure], or becomes one by [wire.StoreFailure].
package vault

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/lullwake/lullwake/internal/bucket"
	"github.com/lullwake/lullwake/internal/snapshot"
	"github.com/lullwake/lullwake/internal/vault/keep"
)

// The limits of one snapshot, besides those of its tree.
const (
	maxChunks   = 2 << 20
	maxSize     = 1 << 40
	maxManifest = 8<<20 - 1
)

// What all of a process's transfers share. No transfer waits for room that a stalled sandbox could
// be holding, unless it has more than fewChunks: each takes less when there are many.
const (
	fillingRoom   = 32 << 20
	uploadingRoom = 48 << 20
	readingRoom   = 48 << 20
	// An index takes about 45 bytes for each chunk. Beside the largest writer, any snapshot can be read.
	fewChunks, indexRoom = 1 << 18, 3 * maxChunks
)

const (
	requestsAtOnce = 16
	// tidyTime is for what follows a transfer, whose own context may have ended.
	tidyTime = 5 * time.Second
)

// Options shape a vault.
type Options struct {
	// Budget returns how many bytes a tenant may store. Zero is no limit.
	Budget func(tenant string) int64
}

// Vault is safe for concurrent use, and so are any number of them on one catalog and bucket.
type Vault struct {
	*Catalog
	bucket  bucket.Bucket
	options Options
	// packSize is less only in tests.
	packSize int

	writers, readers   atomic.Int64
	uploading, indexed *semaphore.Weighted

	mu sync.Mutex
	// opened has the index of each snapshot that is being read, by its manifest's key.
	opened map[string]*sharedIndex
	// swept has the fingerprint of each family in which the last sweep left nothing to do.
	swept map[uint64]struct{}
	// reclaims has each tenant's latest.
	reclaims map[string]*reclaim
}

// New returns a vault. It reaches neither store yet.
func New(catalog *Catalog, b bucket.Bucket, options Options) *Vault {
	if options.Budget == nil {
		options.Budget = func(string) int64 { return 0 }
	}
	return &Vault{
		Catalog: catalog, bucket: b, options: options, packSize: packSize,
		uploading: semaphore.NewWeighted(uploadingRoom), indexed: semaphore.NewWeighted(indexRoom),
		opened: map[string]*sharedIndex{}, reclaims: map[string]*reclaim{},
	}
}

// folder is a family's part of the bucket.
type folder struct {
	bucket         bucket.Bucket
	tenant, family string
}

func (v *Vault) folder(tenant, family string) folder { return folder{v.bucket, tenant, family} }

func (f folder) key(name string) string { return f.tenant + "/" + f.family + "/" + name }

// errNoManifest is kept apart from a missing pack, since it says that nothing was committed.
var errNoManifest = fmt.Errorf("%w: its manifest is not in the store", snapshot.ErrCorrupt)

func (f folder) manifest(ctx context.Context, name string) (m keep.Manifest, err error) {
	data, err := f.bucket.Get(ctx, f.key(name), 0, maxManifest)
	if errors.Is(err, bucket.ErrNotFound) {
		return m, errNoManifest
	}
	if err != nil {
		return m, err
	}
	// The format is set even if the rest, in a newer one, does not decode.
	if err = json.Unmarshal(data, &m); m.Format > keep.Format {
		return m, fmt.Errorf("%w: %w", snapshot.ErrVersion, newerFormat(name, m.Format))
	}
	valid := err == nil && m.Format == keep.Format && m.ID == keep.Parse(name, 0).Snapshot && len(m.Packs) > 0 && len(m.Packs) <= maxPacks
	for _, use := range m.Packs {
		valid = valid && keep.Parse(use.Name, 0).Pack != ""
	}
	if !valid {
		return m, fmt.Errorf("%w: %s is no manifest", snapshot.ErrCorrupt, name)
	}
	return m, nil
}

func tidying(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), tidyTime)
}

func newToken() string { return strings.ToLower(rand.Text()[:keep.TokenSize]) }
