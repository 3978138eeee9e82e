package worker

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/testkit/natstest"
)

func TestAWorkerThatIsCutOffFromTheClusterStandsBackOnlyForOneThatIsReady(t *testing.T) {
	type member struct {
		standing
		cutOff, unready atomic.Bool
	}
	unless := func(fault *atomic.Bool) func(context.Context) error {
		return func(context.Context) error {
			if fault.Load() {
				return errors.New("unreachable")
			}
			return nil
		}
	}
	server := natstest.Start(t, "")
	var one, other member
	for _, m := range []*member{&one, &other} {
		config := Config{NATS: natstest.Connect(t, server), CheckCluster: unless(&m.cutOff), CheckAll: unless(&m.unready)}
		go m.keep(t.Context(), config, 50*time.Millisecond)
	}
	asksForTasks := func(m *member) bool {
		tuner, err := newTuner(Config{}, &m.standing)
		return err == nil && tuner.GetActivityTaskSlotSupplier().TryReserveSlot(nil) != nil
	}
	standsBack := func(want bool, why string) {
		t.Helper()
		require.Eventually(t, func() bool { return asksForTasks(&one) != want && asksForTasks(&other) }, time.Minute, time.Millisecond, why)
	}

	one.cutOff.Store(true)
	for why, fault := range map[string]*atomic.Bool{"the cluster is down for both": &other.cutOff, "the other lacks something else": &other.unready} {
		standsBack(true, "the other is ready")
		fault.Store(true)
		standsBack(false, why)
		fault.Store(false)
	}
	standsBack(true, "the other is ready")
	one.cutOff.Store(false)
	standsBack(false, "it has the cluster again")
}
