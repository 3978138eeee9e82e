package vault

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/bucket"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/testkit/natstest"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

// rig is a vault on a real NATS and a real folder.
type rig struct {
	*Vault
	t      testing.TB
	ctx    context.Context
	js     jetstream.JetStream
	dir    string
	budget atomic.Int64
	lastID atomic.Int64
}

func newRig(t testing.TB) *rig {
	if test, ok := t.(*testing.T); ok {
		test.Parallel()
	}
	r, conn := &rig{t: t, ctx: t.Context(), dir: t.TempDir()}, natstest.New(t)
	streams, err := store.Setup(r.ctx, conn, store.DefaultSettings())
	require.NoError(t, err)
	r.js, err = jetstream.New(conn)
	require.NoError(t, err)
	b, err := bucket.Open(bucket.FolderURL(r.dir))
	require.NoError(t, err)
	r.Vault = New(NewCatalog(streams.Snapshots()), b, Options{Budget: func(string) int64 { return r.budget.Load() }})
	return r
}

func at(session string) events.Address { return events.Address{Tenant: "t", Session: session} }

func (r *rig) draft(session, base string) Draft {
	return Draft{Address: at(session), ID: idOf(int(r.lastID.Add(1))), Base: base, Profile: "default"}
}

func (r *rig) take(d Draft, f files) Entry {
	r.t.Helper()
	e, err := r.Take(r.ctx, d, f.capture)
	require.NoError(r.t, err)
	return e
}

func (r *rig) read(address events.Address, id string) (files, error) {
	reader, err := r.Open(r.ctx, address, id)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	return readFiles(r.ctx, reader, reader.Root)
}

func (r *rig) holds(e Entry, want files) {
	r.t.Helper()
	got, err := r.read(at(e.Session), e.ID)
	require.NoError(r.t, err)
	require.Equal(r.t, want, got)
}

func (r *rig) remove(e Entry) {
	r.t.Helper()
	_, err := r.Delete(r.ctx, at(""), e.ID, false)
	require.NoError(r.t, err)
}

// collect returns each finding's action and reason.
func (r *rig) collect(options ...func(*Collection)) (findings []string) {
	c := Collection{Now: time.Now(), Report: func(f Finding) { findings = append(findings, string(f.Action)+": "+f.Why) }}
	for _, apply := range options {
		apply(&c)
	}
	r.Collect(r.ctx, c)
	return findings
}

func later(d time.Duration) func(*Collection) { return func(c *Collection) { c.Now = c.Now.Add(d) } }

// stored returns the folder's files whose names end so, and their size.
func (r *rig) stored(suffix string) (names []string, size int64) {
	require.NoError(r.t, filepath.WalkDir(r.dir, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !strings.HasSuffix(name, suffix) {
			return err
		}
		info, err := os.Stat(name)
		if err == nil {
			names, size = append(names, name), size+info.Size()
		}
		return err
	}))
	return names, size
}

func (r *rig) size() int64 {
	_, size := r.stored("")
	return size
}

func (r *rig) used() int64 {
	used, err := r.Used(r.ctx, "t")
	require.NoError(r.t, err)
	return used
}

func (r *rig) records() jetstream.Stream {
	stream, err := r.js.Stream(r.ctx, "KV_LULLWAKE_SESSIONS")
	require.NoError(r.t, err)
	return stream
}

func failsAs(t testing.TB, reason, says string, err error) {
	t.Helper()
	require.ErrorContains(t, err, says)
	require.Equal(t, reason, wire.StoreFailure(err).Reason, err)
}
