package worker

import (
	"context"
	"time"

	sdkworker "go.temporal.io/sdk/worker"

	"github.com/lullwake/lullwake/internal/await"
)

const touchCheck = 100 * time.Millisecond

// newTuner has the worker ask for tasks only while it is in touch with what they need. It would fail
// each of them slowly, and another worker may not. A poll that is open may still bring one.
func newTuner(config Config, s *standing) (sdkworker.WorkerTuner, error) {
	fixed, err := sdkworker.NewFixedSizeTuner(sdkworker.FixedSizeTunerOptions{NumActivitySlots: maxActivities})
	if err != nil {
		return nil, err
	}
	inTouch := func() bool { return !s.back.Load() && (config.InTouch == nil || config.InTouch()) }
	return gatedTuner{fixed, gatedSlots{fixed.GetActivityTaskSlotSupplier(), inTouch}}, nil
}

type gatedTuner struct {
	sdkworker.WorkerTuner
	activities gatedSlots
}

func (t gatedTuner) GetActivityTaskSlotSupplier() sdkworker.SlotSupplier { return t.activities }

type gatedSlots struct {
	sdkworker.SlotSupplier
	open func() bool
}

func (s gatedSlots) ReserveSlot(ctx context.Context, info sdkworker.SlotReservationInfo) (*sdkworker.SlotPermit, error) {
	for !s.open() {
		if !await.Sleep(ctx, touchCheck) {
			return nil, ctx.Err()
		}
	}
	return s.SlotSupplier.ReserveSlot(ctx, info)
}

func (s gatedSlots) TryReserveSlot(info sdkworker.SlotReservationInfo) *sdkworker.SlotPermit {
	if !s.open() {
		return nil
	}
	return s.SlotSupplier.TryReserveSlot(info)
}
