package providertest

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

// Run tests a provider. Its cases run in parallel, each on a target of its own.
func Run(t *testing.T, newTarget func(*testing.T) Target) {
	for name, test := range map[string]func(*testing.T, *Harness){
		"Lifecycle":             lifecycle,
		"NothingThere":          nothingThere,
		"RepeatedCalls":         repeatedCalls,
		"Fences":                fences,
		"ResumeWhileStopping":   resumeWhileStopping,
		"DeleteWhileStarting":   deleteWhileStarting,
		"PodLost":               podLost,
		"SimilarRefsStayApart":  similarRefs,
		"LateWatcher":           lateWatcher,
		"Streams":               streams,
		"OnDemandWithVariables": onDemandWithVariables,
		"Updates":               updates,
		"UnusableVolume":        unusableVolume,
		"SpareServesASession":   spareServesASession,
		"SpareGoesToOne":        spareGoesToOne,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, NewHarness(t, newTarget(t)))
		})
	}
}

func lifecycle(t *testing.T, h *Harness) {
	ref := h.Ref("lifecycle")
	first := h.Start(ref)
	require.NotEmpty(t, first.Name)
	require.NotEmpty(t, first.UID)
	require.NotEmpty(t, first.PodUID)
	require.WithinDuration(t, time.Now(), first.Created, time.Hour)
	require.Equal(t, first, h.get(ref))
	h.Shell(first, "echo kept > file")

	suspending := h.suspend(ref, 1)
	require.Greater(t, suspending.Generation, first.Generation)
	require.Contains(t, []sandbox.Phase{sandbox.PhaseSuspending, sandbox.PhaseSuspended}, suspending.Phase)
	suspended := h.Await(suspending, sandbox.PhaseSuspended)
	require.Empty(t, suspended.PodUID)
	require.Equal(t, suspended, h.get(ref))
	require.Equal(t, suspended, h.Create(ref), "Create adopts a sandbox as it is")
	_, err := h.Provider.Dial(t.Context(), h.endpoint(first))
	require.Error(t, err)
	require.NotErrorIs(t, err, sandbox.ErrRefused)

	resuming := h.resume(ref, 2)
	require.Greater(t, resuming.Generation, suspended.Generation)
	second := h.Await(resuming, sandbox.PhaseReady)
	require.NotEqual(t, first.PodUID, second.PodUID)
	require.Equal(t, first.Created, second.Created)
	require.Equal(t, first.Storage, second.Storage)
	require.Equal(t, "kept\n", h.Shell(second, "cat file"))
	for _, report := range h.Reports(ref) {
		require.NotContains(t, []sandbox.Phase{sandbox.PhaseAbsent, sandbox.PhaseDeleting, sandbox.PhaseRefused}, report.Phase)
		require.Contains(t, []string{"", first.UID}, report.UID)
		require.Contains(t, []string{"", first.Storage}, report.Storage)
	}

	deleting := h.delete(ref)
	require.Contains(t, []sandbox.Phase{sandbox.PhaseDeleting, sandbox.PhaseAbsent}, h.resume(ref, 3).Phase)
	h.Await(deleting, sandbox.PhaseAbsent)
	require.Equal(t, sandbox.Status{Ref: ref, Phase: sandbox.PhaseAbsent}, h.get(ref))

	h.Create(ref)
	again := h.AwaitFunc(ref, func(s sandbox.Status) bool { return s.Phase == sandbox.PhaseReady && s.UID != first.UID })
	require.Empty(t, h.Shell(again, "ls"), "a new UID is a new workspace")
}

func nothingThere(t *testing.T, h *Harness) {
	ref := h.Ref("nothing")
	absent := sandbox.Status{Ref: ref, Phase: sandbox.PhaseAbsent}
	require.Equal(t, absent, h.suspend(ref, 1))
	require.Equal(t, absent, h.resume(ref, 2))
	require.NoError(t, h.Provider.Update(t.Context(), ref, sandbox.Settings{ExpiresAt: time.Now().Add(time.Hour)}))
	require.False(t, h.outdated(ref))
	require.Equal(t, absent, h.get(ref), "no call made a sandbox")
	require.Empty(t, h.list(h.Namespace))
	require.Equal(t, absent, h.delete(ref))
	_, err := h.Provider.Dial(t.Context(), h.endpoint(sandbox.Status{Ref: ref, Name: "nothing"}))
	require.Error(t, err)
}

func repeatedCalls(t *testing.T, h *Harness) {
	ref := h.Ref("repeated")
	var racers errgroup.Group
	for _, provider := range []sandbox.Provider{h.Provider, h.Watcher, h.Provider, h.Watcher} {
		racers.Go(func() error {
			_, err := provider.Create(t.Context(), h.Spec(ref))
			return err
		})
	}
	assert.NoError(t, racers.Wait())
	ready := h.Start(ref)
	require.Equal(t, ready, h.Create(ref))
	require.Equal(t, ready, h.resume(ref, 1))
	require.Equal(t, ready, h.resume(ref, 1))

	suspended := h.Await(h.suspend(ref, 2), sandbox.PhaseSuspended)
	require.Equal(t, suspended, h.suspend(ref, 2))
	require.Equal(t, suspended, h.suspend(ref, 3))

	h.delete(ref)
	h.Await(h.delete(ref), sandbox.PhaseAbsent)
	require.Equal(t, sandbox.PhaseAbsent, h.delete(ref).Phase)
}

func fences(t *testing.T, h *Harness) {
	ref := h.Ref("fences")
	ready := h.Start(ref)
	h.resume(ref, 10)
	_, err := h.Watcher.Suspend(t.Context(), ref, 9)
	require.ErrorIs(t, err, sandbox.ErrStale)
	require.Equal(t, ready, h.get(ref))

	// In whatever order they land, the highest fence has the last word.
	var racers errgroup.Group
	for n := range uint64(8) {
		call := h.Provider.Resume
		if n == 0 {
			call = h.Watcher.Suspend
		}
		racers.Go(func() error {
			_, err := call(t.Context(), ref, math.MaxUint64-n)
			if n > 0 && errors.Is(err, sandbox.ErrStale) {
				return nil
			}
			return err
		})
	}
	require.NoError(t, racers.Wait())
	suspended := h.Await(h.get(ref), sandbox.PhaseSuspended)
	_, err = h.Provider.Resume(t.Context(), ref, math.MaxUint64-1)
	require.ErrorIs(t, err, sandbox.ErrStale)
	require.Equal(t, suspended, h.get(ref))
}

func resumeWhileStopping(t *testing.T, h *Harness) {
	ref := h.Ref("hasty")
	first := h.Start(ref)
	h.Shell(first, "echo kept > file")
	suspending := h.suspend(ref, 1)
	// The controller has acted once it has something to say.
	h.AwaitFunc(ref, func(s sandbox.Status) bool {
		return s.Generation >= suspending.Generation && (s.Phase == sandbox.PhaseSuspended || s.Message != "")
	})
	second := h.Await(h.resume(ref, 2), sandbox.PhaseReady)
	require.NotEqual(t, first.PodUID, second.PodUID)
	require.Equal(t, "kept\n", h.Shell(second, "cat file"))
}

func deleteWhileStarting(t *testing.T, h *Harness) {
	// A watcher that has not begun could miss the whole of so short a life.
	h.AwaitFunc(h.Create(h.Ref("first")).Ref, func(sandbox.Status) bool { return true })
	ref := h.Ref("brief")
	h.Create(ref)
	h.Await(h.delete(ref), sandbox.PhaseAbsent)
	require.Equal(t, sandbox.PhaseAbsent, h.get(ref).Phase)
}

func podLost(t *testing.T, h *Harness) {
	ref := h.Ref("lost")
	first := h.Start(ref)
	h.Shell(first, "echo kept > file")
	seen := len(h.Reports(ref))
	h.KillPod(t, first)
	require.Eventually(t, func() bool {
		return slices.ContainsFunc(h.Reports(ref)[seen:], func(s sandbox.Status) bool {
			return s.Phase != sandbox.PhaseReady || s.PodUID != first.PodUID
		})
	}, patience, 10*time.Millisecond, "Watch reports the loss")

	resuming := h.resume(ref, 1)
	require.Equal(t, first.UID, resuming.UID)
	second := h.AwaitFunc(ref, func(s sandbox.Status) bool {
		return s.Phase == sandbox.PhaseReady && s.Generation >= resuming.Generation && s.PodUID != first.PodUID
	})
	require.Equal(t, first.UID, second.UID)
	require.Equal(t, "kept\n", h.Shell(second, "cat file"))
}

func similarRefs(t *testing.T, h *Harness) {
	long := "_" + strings.Repeat("x", 125)
	refs := []sandbox.Ref{
		{Tenant: long + "--", Session: long + "a-", Incarnation: 1, Namespace: h.Namespace},
		{Tenant: long + "--", Session: long + "A-", Incarnation: 1, Namespace: h.Namespace},
		{Tenant: long + "--", Session: long + "a-", Incarnation: math.MaxUint64, Namespace: h.Namespace},
	}
	for _, ref := range refs {
		h.Create(ref)
	}
	names := map[string]bool{}
	for _, ref := range refs {
		ready := h.Start(ref)
		require.Empty(t, h.Shell(ready, "ls; touch file"))
		names[strings.ToLower(ready.Name)] = true
	}
	require.Len(t, names, len(refs))
	require.ElementsMatch(t, refs, h.list(h.Namespace))
	require.Empty(t, h.list("elsewhere"))
	h.Await(h.delete(refs[0]), sandbox.PhaseAbsent)
	require.ElementsMatch(t, refs[1:], h.list(h.Namespace))
	for _, ref := range refs[1:] {
		require.Equal(t, sandbox.PhaseReady, h.get(ref).Phase)
	}
}

func lateWatcher(t *testing.T, h *Harness) {
	h.Create(h.Ref("asleep"))
	awake := h.Start(h.Ref("awake"))
	asleep := h.Await(h.suspend(h.Start(h.Ref("asleep")).Ref, 1), sandbox.PhaseSuspended)

	late := NewHarness(t, h.Target)
	for _, want := range []sandbox.Status{awake, asleep} {
		require.Equal(t, want, late.AwaitFunc(want.Ref, func(sandbox.Status) bool { return true }))
	}
}

func streams(t *testing.T, h *Harness) {
	ready := h.Start(h.Ref("streams"))
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := h.Provider.Dial(cancelled, h.endpoint(ready))
	require.ErrorIs(t, err, context.Canceled)

	conn, err := h.Provider.Dial(t.Context(), h.endpoint(ready))
	require.NoError(t, err)
	drained := make(chan error, 1)
	go func() {
		_, err := io.Copy(io.Discard, conn)
		drained <- err
	}()
	require.NoError(t, conn.Close())
	require.Error(t, receive(t, drained), "Close ends a Read")
	_, err = conn.Write([]byte("late"))
	require.Error(t, err)

	client := h.attach(ready)
	defer client.Close()
	noise := make([]byte, 300<<10)
	_, _ = rand.Read(noise)
	echoed := h.run(client, "cat > noise; cat noise noise noise noise", noise)
	require.True(t, echoed == strings.Repeat(string(noise), 4), "every byte survives both ways")

	h.suspend(ready.Ref, 1)
	go func() {
		for range client.Outbox() {
		}
		drained <- client.Err()
	}()
	require.Error(t, receive(t, drained), "the stream ends with its pod")
}

func receive(t *testing.T, result <-chan error) error {
	t.Helper()
	select {
	case err := <-result:
		return err
	case <-time.After(patience):
		t.Fatal("the stream did not end")
		return nil
	}
}
