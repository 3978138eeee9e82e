package relay

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

func TestOnlyTrafficThatADozerMissedWakesItAndOnlyOnce(t *testing.T) {
	r := newRig(t)
	s := &session{address: address, active: make(await.Flag, 1)}
	input, err := r.store.Log(t.Context(), false)
	require.NoError(t, err)
	var last uint64
	sends := func() bool {
		require.NoError(t, s.sendWake(t.Context(), r.store))
		msg, err := input.Next(t.Context(), address, last+1)
		require.NoError(t, err)
		if msg != nil {
			last = msg.Sequence
		}
		return msg != nil
	}
	doze := func(activeAt time.Time) {
		r.record(func(rec *record.Record) {
			rec.Change.State, rec.ActiveAt = events.StateDozing, activeAt
			rec.ChangeCount++
		})
	}

	before := time.Now().Add(-time.Second)
	s.stir()
	require.False(t, sends(), "it is awake")
	doze(time.Now().Add(time.Second))
	require.False(t, sends(), "the traffic was before the doze")
	doze(before)
	require.True(t, sends())
	require.False(t, sends(), "that doze has had its wake")
	doze(before)
	require.True(t, sends())
}
