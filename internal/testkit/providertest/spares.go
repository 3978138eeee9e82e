package providertest

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

// Spare makes one, and waits until it is ready. It skips the test of a provider that has none.
func (h *Harness) Spare(id string) sandbox.Status {
	h.t.Helper()
	if _, ok := h.Provider.(sandbox.Assigner); !ok {
		h.t.Skip("the provider has no spares")
	}
	return h.Start(h.Ref("").WithSpare(id).AsSpare())
}

// Assign deletes the session's sandbox when the test ends. It may be called from any goroutine.
func (h *Harness) Assign(spec sandbox.Spec) error {
	h.deleteAtEnd(spec.Ref)
	return h.Provider.(sandbox.Assigner).Assign(h.t.Context(), spec)
}

func spareServesASession(t *testing.T, h *Harness) {
	spare := h.Spare("one")
	require.Equal(t, []sandbox.Ref{spare.Ref}, h.list(h.Namespace))
	require.False(t, h.outdated(spare.Ref))
	ref := h.Ref("taker").WithSpare("one")
	require.Equal(t, sandbox.PhaseAbsent, h.get(ref).Phase)
	require.Equal(t, sandbox.PhaseAbsent, h.delete(ref).Phase, "a session that has not marked it cannot delete it")

	assignedAt := time.Now().Truncate(time.Second)
	require.NoError(t, h.Assign(h.Spec(ref)))
	ready := h.get(ref)
	require.Equal(t, sandbox.PhaseReady, ready.Phase, "it is ready from the moment of the mark")
	require.Equal(t, []string{spare.Name, spare.UID, spare.PodUID, spare.Storage}, []string{ready.Name, ready.UID, ready.PodUID, ready.Storage})
	require.True(t, ready.Warm)
	require.False(t, ready.Created.Before(assignedAt), "its age counts from the mark")
	h.Await(ready, sandbox.PhaseReady)
	h.Shell(ready, "echo kept > file")

	// Whoever still takes it for a spare can neither have it nor harm it.
	require.Equal(t, sandbox.PhaseAbsent, h.get(spare.Ref).Phase)
	require.Equal(t, sandbox.PhaseAbsent, h.delete(spare.Ref).Phase)
	_, err := h.Provider.Create(t.Context(), h.Spec(spare.Ref))
	require.ErrorIs(t, err, sandbox.ErrRefused)
	require.ErrorIs(t, h.Assign(h.Spec(ref)), sandbox.ErrNoSpare, "not even its own session finds it unused")
	rival := h.Ref("rival").WithSpare("one")
	require.ErrorIs(t, h.Assign(h.Spec(rival)), sandbox.ErrNoSpare)
	require.Equal(t, sandbox.PhaseAbsent, h.suspend(rival, 9).Phase)
	require.Equal(t, sandbox.PhaseAbsent, h.delete(rival).Phase)

	suspended := h.Await(h.suspend(ref, 1), sandbox.PhaseSuspended)
	require.Equal(t, []sandbox.Ref{ref}, h.list(h.Namespace))

	// A session whose record was lost is given no other spare, and finds this one.
	second := h.Spare("two")
	require.ErrorIs(t, h.Assign(h.Spec(ref.WithSpare("two"))), sandbox.ErrNoSpare)
	require.Equal(t, second, h.get(second.Ref))
	require.Equal(t, suspended, h.must(ref)(h.Provider.Create(t.Context(), h.Spec(ref.WithSpare("")))))

	require.Equal(t, "kept\n", h.Shell(h.Await(h.resume(ref, 2), sandbox.PhaseReady), "cat file"))
	h.Await(h.delete(ref), sandbox.PhaseAbsent)
	require.Equal(t, []sandbox.Ref{second.Ref}, h.list(h.Namespace))
}

func spareGoesToOne(t *testing.T, h *Harness) {
	// Its keeper may be giving up on it at that very moment.
	for id, deletes := range map[string]bool{"contested": false, "doomed": true} {
		spare, errs := h.Spare(id), make([]error, 6)
		taker := func(i int) sandbox.Ref { return h.Ref(fmt.Sprint(id, i)).WithSpare(id) }
		var racing sync.WaitGroup
		for i := range errs {
			racing.Go(func() { errs[i] = h.Assign(h.Spec(taker(i))) })
		}
		if deletes {
			h.delete(spare.Ref)
		}
		racing.Wait()
		winners := 0
		for i, err := range errs {
			if errors.Is(err, sandbox.ErrNoSpare) {
				require.Equal(t, sandbox.PhaseAbsent, h.get(taker(i)).Phase)
				continue
			}
			require.NoError(t, err)
			require.Equal(t, sandbox.PhaseReady, h.get(taker(i)).Phase)
			winners++
		}
		require.True(t, winners == 1 || winners == 0 && deletes, "%s went to %d sessions", id, winners)
	}
}
