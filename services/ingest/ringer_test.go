package ingest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
)

// fakeTemporal refuses the doorbells of the sessions that are down.
type fakeTemporal struct {
	mu       sync.Mutex
	down     map[string]bool
	awake    map[string]bool
	taken    record.Cursor
	looks    int
	bells    []signals.Doorbell
	verdicts map[string]bool
}

func (f *fakeTemporal) ring(_ context.Context, address events.Address, bell signals.Doorbell) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.down[address.Session] {
		return errors.New("unavailable")
	}
	f.bells = append(f.bells, bell)
	return nil
}

func (f *fakeTemporal) patience(_ context.Context, address events.Address) (time.Duration, record.Cursor) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.looks++; f.awake[address.Session] {
		return maxPatience, f.taken
	}
	return 0, record.Cursor{}
}

func (f *fakeTemporal) acknowledge(receipt string, done bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.verdicts[receipt] = done
}

func (f *fakeTemporal) acknowledged() map[string]bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return maps.Clone(f.verdicts)
}

func withRinger(t *testing.T, test func(*testing.T, *fakeTemporal, *ringer, func(name string, sequence uint64))) {
	synctest.Test(t, func(t *testing.T) {
		f := &fakeTemporal{down: map[string]bool{}, awake: map[string]bool{}, verdicts: map[string]bool{}}
		r := newRinger(t.Context(), &store.Log{ID: "log"}, f.ring, f.patience, f.acknowledge)
		defer r.stop()
		test(t, f, r, func(name string, sequence uint64) {
			r.add(events.Address{Tenant: "t", Session: name}, sequence, delivery{receipt: strconv.FormatUint(sequence, 10)})
			synctest.Wait()
		})
	})
}

// pass moves the test's own clock.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestTheFirstEventRingsAtOnceAndABurstOnceMore(t *testing.T) {
	withRinger(t, func(t *testing.T, f *fakeTemporal, r *ringer, arrive func(string, uint64)) {
		r.floor.Store(3)
		for _, sequence := range []uint64{5, 9, 7, 8} {
			arrive("s", sequence)
		}
		require.Equal(t, map[string]bool{"5": true}, f.acknowledged())
		pass(time.Minute)
		require.Equal(t, []signals.Doorbell{{First: 5, Floor: 3}, {First: 7, Floor: 3}}, f.bells)
		require.Len(t, f.acknowledged(), 4)
		require.Empty(t, r.bursts, "a quiet session takes memory")
	})
}

func TestNothingIsAcknowledgedUntilItsDoorbellIsAccepted(t *testing.T) {
	withRinger(t, func(t *testing.T, f *fakeTemporal, _ *ringer, arrive func(string, uint64)) {
		f.down["stuck"] = true
		arrive("stuck", 1)
		arrive("other", 2)
		pass(24 * time.Hour)
		require.Equal(t, map[string]bool{"2": true}, f.acknowledged())

		f.mu.Lock()
		f.down["stuck"] = false
		f.mu.Unlock()
		pass(maxRetryGap)
		require.Equal(t, map[string]bool{"1": true, "2": true}, f.acknowledged())
	})
}

func TestStoppingGivesEventsBack(t *testing.T) {
	withRinger(t, func(t *testing.T, f *fakeTemporal, r *ringer, arrive func(string, uint64)) {
		f.down["s"] = true
		arrive("s", 1)
		r.stop()
		require.Equal(t, map[string]bool{"1": false}, f.acknowledged())
	})
}

func TestABusySessionRingsOnceForManyEvents(t *testing.T) {
	withRinger(t, func(t *testing.T, f *fakeTemporal, r *ringer, arrive func(string, uint64)) {
		f.awake["s"] = true
		for sequence := range uint64(100) {
			arrive("s", sequence+1)
			pass(10 * time.Millisecond)
		}
		require.Empty(t, f.acknowledged())
		pass(maxPatience)
		require.Equal(t, []signals.Doorbell{{First: 1}}, f.bells)
		require.Len(t, f.acknowledged(), 100)
		require.Empty(t, r.bursts)
	})
}

func TestASessionThatKeepsUpRingsOnlyWhenItPauses(t *testing.T) {
	for name, c := range map[string]struct {
		log   string
		upTo  uint64
		first uint64
	}{
		"it keeps up":                 {"log", 100, 100},
		"it stops taking events":      {"log", 40, 41},
		"its cursor is another log's": {"lost", 100, 1},
	} {
		t.Run(name, func(t *testing.T) {
			withRinger(t, func(t *testing.T, f *fakeTemporal, _ *ringer, arrive func(string, uint64)) {
				f.awake["s"] = true
				for sequence := uint64(1); sequence <= 100; sequence++ {
					f.mu.Lock()
					f.taken = record.Cursor{Log: c.log, Sequence: min(sequence, c.upTo)}
					f.mu.Unlock()
					arrive("s", sequence)
					pass(time.Second)
				}
				pass(maxPatience)
				require.Equal(t, c.first, f.bells[0].First)
				require.Len(t, f.acknowledged(), 100)
			})
		})
	}
}

func TestADoorbellIsNotHeldBackFromASleeperOrAStop(t *testing.T) {
	withRinger(t, func(t *testing.T, f *fakeTemporal, r *ringer, arrive func(string, uint64)) {
		f.awake["slept"], f.awake["stopping"] = true, true
		arrive("slept", 1)
		arrive("stopping", 2)
		f.mu.Lock()
		f.awake["slept"] = false
		f.mu.Unlock()
		arrive("slept", 3)
		r.add(events.Address{Tenant: "t", Session: "stopping"}, 4, delivery{receipt: "4", stops: true})
		pass(burstGap)
		require.ElementsMatch(t, []signals.Doorbell{{First: 1}, {First: 2}}, f.bells)
	})
}

func TestABusySessionIsLookedAtSeldomYetFoundAsleep(t *testing.T) {
	withRinger(t, func(t *testing.T, f *fakeTemporal, _ *ringer, arrive func(string, uint64)) {
		f.awake["s"] = true
		for sequence := uint64(1); sequence <= 200; sequence++ {
			f.mu.Lock()
			// The record is saved every two seconds.
			f.taken = record.Cursor{Log: "log", Sequence: (sequence - 1) / 20 * 20}
			f.mu.Unlock()
			arrive("s", sequence)
			pass(burstGap)
		}
		f.mu.Lock()
		looks, bells := f.looks, len(f.bells)
		f.awake["s"] = false
		f.mu.Unlock()
		require.Less(t, looks, 50)
		require.Zero(t, bells)
		arrive("s", 201)
		pass(maxTrust)
		require.Len(t, f.acknowledged(), 201)
	})
}

func TestATenantWithManySessionsToRingHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, waited := time.Now(), make(chan time.Duration)
		r := newRinger(t.Context(), &store.Log{ID: "log"}, func(_ context.Context, address events.Address, _ signals.Doorbell) error {
			if address.Tenant == "quiet" {
				waited <- time.Since(began)
			}
			time.Sleep(time.Second)
			return nil
		}, func(context.Context, events.Address) (time.Duration, record.Cursor) { return 0, record.Cursor{} }, func(string, bool) {})
		defer r.stop()
		for i := range uint64(5000) {
			r.add(events.Address{Tenant: "busy", Session: fmt.Sprint(i)}, i, delivery{})
		}
		synctest.Wait()
		r.add(events.Address{Tenant: "quiet", Session: "s"}, 5000, delivery{})
		require.Equal(t, time.Second, <-waited, "it waits only for the calls in flight")
	})
}
