// Package providertest has the cases behind pkg/sandbox/sandboxtest, and a harness that the
// providers' own tests share with them.
package providertest

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// patience bounds each wait. It is generous, since only a failure uses it up.
const patience = 90 * time.Second

// Target is sandboxtest.Target, which describes the fields.
type Target struct {
	Provider, Watcher          sandbox.Provider
	Namespace, Pool, Container string
	KillPod                    func(t *testing.T, ready sandbox.Status)
}

// Harness drives a [Target] the way a session does: it makes a call, then waits for Watch to
// report the effect. Its methods fail the test on any error.
type Harness struct {
	Target
	t *testing.T

	mu      sync.Mutex
	reports map[sandbox.Ref][]sandbox.Status
}

// NewHarness watches target until the test ends.
func NewHarness(t *testing.T, target Target) *Harness {
	h := &Harness{Target: target, t: t, reports: map[sandbox.Ref][]sandbox.Status{}}
	ended := make(chan error, 1)
	go func() {
		ended <- target.Watcher.Watch(t.Context(), func(status sandbox.Status) {
			h.mu.Lock()
			defer h.mu.Unlock()
			h.reports[status.Ref] = append(h.reports[status.Ref], status)
		})
	}()
	t.Cleanup(func() { assert.NoError(t, <-ended, "Watch") })
	return h
}

// Ref names a session's first sandbox.
func (h *Harness) Ref(session string) sandbox.Ref {
	return sandbox.Ref{Tenant: "conformance", Session: session, Incarnation: 1, Namespace: h.Namespace}
}

// Create asks for a sandbox, and deletes it when the test ends.
func (h *Harness) Create(ref sandbox.Ref) sandbox.Status {
	h.t.Helper()
	return h.CreateFrom(h.Spec(ref))
}

// Spec describes a plain sandbox from the target's pool.
func (h *Harness) Spec(ref sandbox.Ref) sandbox.Spec {
	return sandbox.Spec{Ref: ref, Pools: []string{h.Pool}}
}

// CreateFrom is Create for any Spec.
func (h *Harness) CreateFrom(spec sandbox.Spec) sandbox.Status {
	h.t.Helper()
	h.deleteAtEnd(spec.Ref)
	return h.must(spec.Ref)(h.Provider.Create(h.t.Context(), spec))
}

func (h *Harness) deleteAtEnd(ref sandbox.Ref) {
	h.t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		_, err := h.Provider.Delete(ctx, ref)
		assert.NoError(h.t, err, "clean up")
	})
}

// Start creates a sandbox and waits until it is ready.
func (h *Harness) Start(ref sandbox.Ref) sandbox.Status {
	h.t.Helper()
	return h.Await(h.Create(ref), sandbox.PhaseReady)
}

// Await waits for a report of phase that is not older than since.
func (h *Harness) Await(since sandbox.Status, phase sandbox.Phase) sandbox.Status {
	h.t.Helper()
	return h.AwaitFunc(since.Ref, func(s sandbox.Status) bool {
		return s.Phase == phase && (phase == sandbox.PhaseAbsent || s.Generation >= since.Generation)
	})
}

// AwaitFunc waits for a report that wanted accepts, and returns the first.
func (h *Harness) AwaitFunc(ref sandbox.Ref, wanted func(sandbox.Status) bool) sandbox.Status {
	h.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
		reports := h.Reports(ref)
		if i := slices.IndexFunc(reports, wanted); i >= 0 {
			return reports[i]
		}
		if time.Now().After(deadline) {
			h.t.Fatalf("the awaited report did not come; the last ones were %+v", reports[max(0, len(reports)-5):])
		}
	}
}

// Reports returns all that Watch has said of a sandbox.
func (h *Harness) Reports(ref sandbox.Ref) []sandbox.Status {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.reports[ref])
}

// must checks what holds for every call's answer.
func (h *Harness) must(ref sandbox.Ref) func(sandbox.Status, error) sandbox.Status {
	return func(status sandbox.Status, err error) sandbox.Status {
		h.t.Helper()
		require.NoError(h.t, err)
		require.Equal(h.t, ref, status.Ref)
		return status
	}
}

func (h *Harness) get(ref sandbox.Ref) sandbox.Status {
	h.t.Helper()
	return h.must(ref)(h.Provider.Get(h.t.Context(), ref))
}

func (h *Harness) suspend(ref sandbox.Ref, fence uint64) sandbox.Status {
	h.t.Helper()
	return h.must(ref)(h.Provider.Suspend(h.t.Context(), ref, fence))
}

func (h *Harness) resume(ref sandbox.Ref, fence uint64) sandbox.Status {
	h.t.Helper()
	return h.must(ref)(h.Provider.Resume(h.t.Context(), ref, fence))
}

func (h *Harness) delete(ref sandbox.Ref) sandbox.Status {
	h.t.Helper()
	status := h.must(ref)(h.Provider.Delete(h.t.Context(), ref))
	require.Contains(h.t, []sandbox.Phase{sandbox.PhaseDeleting, sandbox.PhaseAbsent}, status.Phase)
	return status
}

func (h *Harness) list(namespace string) []sandbox.Ref {
	h.t.Helper()
	refs, err := h.Provider.List(h.t.Context(), namespace)
	require.NoError(h.t, err)
	return refs
}

func (h *Harness) outdated(ref sandbox.Ref) bool {
	h.t.Helper()
	outdated, err := h.Provider.Outdated(h.t.Context(), ref)
	require.NoError(h.t, err)
	return outdated
}

func (h *Harness) endpoint(status sandbox.Status) sandbox.Endpoint {
	return sandbox.Endpoint{Ref: status.Ref, Name: status.Name, Container: h.Container}
}

// Shell runs a script that must succeed in a ready sandbox, and returns its standard output.
func (h *Harness) Shell(ready sandbox.Status, script string) string {
	h.t.Helper()
	client := h.attach(ready)
	defer client.Close()
	return h.run(client, script, nil)
}

func (h *Harness) attach(ready sandbox.Status) *wire.Client {
	h.t.Helper()
	opening, opened := context.WithTimeout(h.t.Context(), patience)
	conn, err := h.Provider.Dial(opening, h.endpoint(ready))
	opened() // The stream must outlive the context that opened it.
	require.NoError(h.t, err)

	ctx, cancel := context.WithTimeout(h.t.Context(), patience)
	h.t.Cleanup(cancel)
	hello := wire.Hello{Owner: fmt.Sprint(ready.Ref), PodUID: ready.PodUID, Fence: uint64(time.Now().UnixNano())}
	client, _, err := wire.Attach(ctx, conn, hello)
	require.NoError(h.t, err)
	return client
}

func (h *Harness) run(client *wire.Client, script string, stdin []byte) string {
	h.t.Helper()
	ctx, cancel := context.WithTimeout(h.t.Context(), patience)
	defer cancel()
	key := hex.EncodeToString([]byte(rand.Text()[:16]))
	command := &wire.Exec{Argv: []string{"sh", "-c", script}, Stdin: stdin, MaxOutput: 64 << 20}
	require.NoError(h.t, client.Start(ctx, wire.Work{Key: key, Exec: command}))

	var stdout, stderr []byte
	for {
		select {
		case <-ctx.Done():
			h.t.Fatalf("%q did not end", script)
		case record, open := <-client.Outbox():
			require.True(h.t, open, "the stream ended: %v", client.Err())
			client.Ack(record.Offset)
			switch {
			case record.Key != key:
			case record.Outcome != nil:
				require.Equal(h.t, "ok", record.Outcome.Outcome, "%q: %s %s", script, record.Outcome.Message, stderr)
				return string(stdout)
			case record.Output.Stderr:
				stderr = append(stderr, record.Output.Data...)
			default:
				stdout = append(stdout, record.Output.Data...)
			}
		}
	}
}
