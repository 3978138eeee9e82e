package worker

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAWorkerThatIsOutOfTouchWithNATSTakesNoTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var inTouch atomic.Bool
		tuner, err := newTuner(Config{InTouch: inTouch.Load}, new(standing))
		require.NoError(t, err)
		slots := tuner.GetActivityTaskSlotSupplier()
		require.Nil(t, slots.TryReserveSlot(nil))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err = slots.ReserveSlot(ctx, nil)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.NotNil(t, tuner.GetWorkflowTaskSlotSupplier().TryReserveSlot(nil), "workflows need no NATS")

		time.AfterFunc(time.Minute, func() { inTouch.Store(true) })
		permit, err := slots.ReserveSlot(t.Context(), nil)
		require.NoError(t, err)
		require.NotNil(t, permit)
		require.NotNil(t, slots.TryReserveSlot(nil))
	})
}
