package watcher

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

// fakeTemporal takes 10 ms for a signal, and refuses it until upAt.
type fakeTemporal struct {
	upAt time.Time
	mu   sync.Mutex
	got  map[string][]sandbox.Phase
}

func (f *fakeTemporal) send(_ context.Context, status sandbox.Status) error {
	if time.Sleep(10 * time.Millisecond); time.Now().Before(f.upAt) {
		return errors.New("unavailable")
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.got[status.Ref.Session] = append(f.got[status.Ref.Session], status.Phase)
	return nil
}

// after moves the test's own clock, and returns what a session has been told by then.
func (f *fakeTemporal) after(d time.Duration, session string) []sandbox.Phase {
	time.Sleep(d)
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.got[session]
}

func withRelay(t *testing.T, outage time.Duration, test func(*testing.T, *fakeTemporal, func(string, sandbox.Phase))) {
	synctest.Test(t, func(t *testing.T) {
		f := &fakeTemporal{upAt: time.Now().Add(outage), got: map[string][]sandbox.Phase{}}
		r := startRelay(t.Context(), f.send)
		defer r.stop()
		test(t, f, func(session string, phase sandbox.Phase) {
			r.report(sandbox.Status{Ref: sandbox.Ref{Session: session}, Phase: phase})
		})
	})
}

func TestAQuickStartIsOneSignal(t *testing.T) {
	withRelay(t, 0, func(t *testing.T, f *fakeTemporal, report func(string, sandbox.Phase)) {
		report("slow", sandbox.PhasePending)
		for _, phase := range []sandbox.Phase{sandbox.PhasePending, sandbox.PhaseReady, sandbox.PhaseReady} {
			report("quick", phase)
			time.Sleep(50 * time.Millisecond)
		}
		require.Equal(t, []sandbox.Phase{sandbox.PhaseReady}, f.after(0, "quick"))
		require.Equal(t, []sandbox.Phase{sandbox.PhaseReady}, f.after(time.Minute, "quick"))
		require.Equal(t, []sandbox.Phase{sandbox.PhasePending}, f.after(0, "slow"))
	})
}

func TestAWakeDoesNotWaitForTheSleepers(t *testing.T) {
	withRelay(t, 0, func(t *testing.T, f *fakeTemporal, report func(string, sandbox.Phase)) {
		for i := range 1000 {
			report(strconv.Itoa(i), sandbox.PhaseSuspended)
		}
		report("999", sandbox.PhaseReady)
		require.Equal(t, []sandbox.Phase{sandbox.PhaseReady}, f.after(10*time.Millisecond, "999"))
		require.Equal(t, []sandbox.Phase{sandbox.PhaseSuspended}, f.after(time.Minute, "998"))
	})
}

func TestOnlyTheNewestStatusOutlastsAnOutage(t *testing.T) {
	withRelay(t, time.Hour, func(t *testing.T, f *fakeTemporal, report func(string, sandbox.Phase)) {
		report("s", sandbox.PhaseReady)
		require.Empty(t, f.after(time.Minute, "s"))
		report("s", sandbox.PhaseAbsent)
		require.Equal(t, []sandbox.Phase{sandbox.PhaseAbsent}, f.after(2*time.Hour, "s"))
	})
}
