package providertest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

func onDemandWithVariables(t *testing.T, h *Harness) {
	const text = "$(FIRST) $$(FIRST) $FIRST $$ '\"\n$"
	spec := h.Spec(h.Ref("variables"))
	spec.OnDemand = true
	spec.Env = []events.ContainerVariable{
		{Name: "FIRST", Value: "expanded", ContainerName: h.Container},
		{Name: "SECOND", Value: text, ContainerName: h.Container},
	}
	first := h.Await(h.CreateFrom(spec), sandbox.PhaseReady)
	require.False(t, first.Warm)
	require.False(t, h.outdated(spec.Ref))
	require.Equal(t, text, h.Shell(first, `printf %s "$SECOND"`))

	h.Await(h.suspend(spec.Ref, 1), sandbox.PhaseSuspended)
	second := h.Await(h.resume(spec.Ref, 2), sandbox.PhaseReady)
	require.Equal(t, text, h.Shell(second, `printf %s "$SECOND"`))
}

func updates(t *testing.T, h *Harness) {
	ref := h.Ref("updates")
	update := func(team string) {
		settings := sandbox.Settings{Labels: map[string]string{"team": team, "any/name": "any text"}, ExpiresAt: time.Now().Add(time.Hour)}
		require.NoError(t, h.Provider.Update(t.Context(), ref, settings))
	}
	ready := h.Start(ref)
	seen := len(h.Reports(ref))
	for _, team := range []string{"a", "b", "c"} {
		update(team)
		now := h.get(ref)
		now.Generation = ready.Generation
		require.Equal(t, ready, now)
	}
	h.Shell(ready, "true")
	for _, report := range h.Reports(ref)[seen:] {
		require.Equal(t, sandbox.PhaseReady, report.Phase)
	}

	h.Await(h.suspend(ref, 1), sandbox.PhaseSuspended)
	update("d")
	require.Equal(t, sandbox.PhaseSuspended, h.get(ref).Phase)
	require.Equal(t, []sandbox.Ref{ref}, h.list(h.Namespace), "a sleeper is listed")

	deleting := h.delete(ref)
	update("e")
	h.Await(deleting, sandbox.PhaseAbsent)
}

func unusableVolume(t *testing.T, h *Harness) {
	spec := h.Spec(h.Ref("volume"))
	spec.Volumes = []events.Volume{{Name: "runner", Size: "1Gi"}}
	_, err := h.Provider.Create(t.Context(), spec)
	require.ErrorIs(t, err, sandbox.ErrRefused)
	require.ErrorContains(t, err, "volume")
	require.Equal(t, sandbox.PhaseAbsent, h.get(spec.Ref).Phase)
}
