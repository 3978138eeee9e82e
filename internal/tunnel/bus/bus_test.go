package bus

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/testkit/natstest"
)

func TestAListenerThatStopsDropsNoCall(t *testing.T) {
	nc := natstest.Connect(t, natstest.Start(t, ""))
	var handled atomic.Int32
	release := make(chan struct{})
	stop, err := Listen(nc, func(Call) {
		<-release
		handled.Add(1)
	})
	require.NoError(t, err)
	for range 3 {
		require.NoError(t, nc.Publish(Prefix+"acme.s.id"+open, nil))
	}
	require.NoError(t, nc.Flush())
	// The handler is busy for long enough that a stop which does not wait returns first.
	time.AfterFunc(drainTimeout/20, func() { close(release) })
	stop()
	require.EqualValues(t, 3, handled.Load())
}
