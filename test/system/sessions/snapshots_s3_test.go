//go:build interop || cluster

package sessions

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// bottleneck is a way to a store. While it is shut, it lets through manifests and trees and holds
// the content of files, which stops each transfer in its midst.
type bottleneck struct {
	address string
	shut    atomic.Bool
	held    atomic.Int64
}

func newBottleneck(t *testing.T, store string) *bottleneck {
	b := &bottleneck{}
	hold := func(r *http.Request, size int64) error {
		if !b.shut.Load() || size < 200_000 {
			return nil
		}
		_, _ = io.Copy(io.Discard, r.Body) // Until then, the server would not notice the client leave.
		b.held.Add(1)
		<-r.Context().Done()
		return r.Context().Err()
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: store})
		proxy.ErrorLog = log.New(io.Discard, "", 0)
		proxy.ModifyResponse = func(response *http.Response) error { return hold(r, response.ContentLength) }
		if hold(r, r.ContentLength) == nil {
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	b.address = server.Listener.Addr().String()
	return b
}

func TestSnapshotsWhileTheStoreHangs(t *testing.T) {
	t.Parallel()
	store := harness.StartS3(t)
	neck := newBottleneck(t, store.Address)
	stack := harness.Start(t, quickRecovery, harness.WithSnapshots(strings.Replace(store.URL("hangs"), store.Address, neck.address, 1), store.Env()...))
	p := newProbe(t, stack)
	p.Run("echo old > a; head -c 3000000 /dev/urandom > big")
	sums, id := p.Run("md5sum *"), p.snapshot("").Snapshot
	held := func(p *probe, request events.Request) string {
		before, work := neck.held.Load(), p.Send(request)
		p.Await("the transfer to be held, and to show", func() bool {
			status, _ := p.client().Session(p.Address.Session).Status(t.Context())
			return neck.held.Load() > before && status.Transfer != nil
		})
		return work
	}
	p.Run("echo new > a; echo more > b; head -c 3000000 /dev/urandom > big")
	changed := p.Run("md5sum *")

	neck.shut.Store(true)
	for _, request := range []events.Request{&events.SnapshotCreate{}, &events.SnapshotRestore{Snapshot: id}} {
		work := held(p, request)
		p.OK(p.Send(&events.Cancel{ID: work}))
		p.requireResult(work, events.OutcomeCancelled, "")
		assert.Equal(t, changed, p.Run("md5sum *"))
		p.Await("the transfer to be gone from the status", func() bool { return p.status().Transfer == nil })
	}
	doomed := p.sibling()
	open := held(doomed, &events.SessionOpen{From: id})
	assert.Equal(t, events.StateStarting, doomed.status().State)
	doomed.OK(doomed.Send(&events.SessionClose{Force: true}))
	doomed.requireResult(open, events.OutcomeRejected, events.ReasonSessionClosed)
	assert.Zero(t, doomed.sandboxCount())

	// The worker dies in the midst of a snapshot, a rollback and a fork.
	taker, fork := p.sibling(), p.sibling()
	taker.Run("head -c 1000000 /dev/urandom > f")
	create, rollback, open := held(taker, &events.SnapshotCreate{}), held(p, &events.SnapshotRestore{Snapshot: id}), held(fork, &events.SessionOpen{From: id})
	after := p.Exec("md5sum *")
	stack.Worker.Kill()
	neck.shut.Store(false)
	stack.Worker.Start()
	assert.EqualValues(t, 1_000_000, *taker.OK(create).Size)
	p.OK(rollback)
	assert.Equal(t, sums, *p.OK(after).Stdout)
	fork.OK(open)
	assert.Equal(t, sums, fork.Run("md5sum *"))
	count := 0
	for _, err := range p.client().Snapshots().List(t.Context(), client.SnapshotFilter{}) {
		require.NoError(t, err)
		count++
	}
	assert.Equal(t, 2, count, "one that was cancelled is kept, or one was taken twice")

	store.Kill()
	p.Run("echo since > big")
	p.requireResult(p.Send(&events.SnapshotRestore{Snapshot: id}), events.OutcomeFailed, "snapshot_store")
	p.requireResult(p.Send(&events.SnapshotCreate{}), events.OutcomeFailed, "snapshot_store")
	assert.Equal(t, "since\n", p.Run("cat big"))

	// A fork waits for the store to return.
	late := p.sibling()
	open = late.Send(&events.SessionOpen{From: id})
	late.Await("a fill to fail", func() bool { return strings.Contains(stack.Worker.Log(), "restore the snapshot "+id) })
	store.Start()
	late.OK(open)
	assert.Equal(t, sums, late.Run("md5sum *"))
}

func TestSnapshotsWithNoStoreNameTheFlag(t *testing.T) {
	t.Parallel()
	p := newProbe(t, harness.Start(t, harness.WithSnapshots("")))
	for _, request := range []events.Request{&events.SnapshotCreate{}, &events.SnapshotRestore{Snapshot: "a"}, &events.SessionOpen{From: "a"}} {
		assert.Contains(t, p.requireResult(p.Send(request), events.OutcomeRejected, events.ReasonUnsupported).Message, "--snapshot-url")
	}
	assert.Empty(t, p.States())
}
