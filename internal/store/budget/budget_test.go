package budget

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFloodsLeaveRoomInASharedStream(t *testing.T) {
	const limit, step = 1 << 30, 1 << 10
	b, all := Budget{Total: 100 << 30, Weight: 0.2}, int64(0)
	full := func(held int64) bool {
		pressure, _ := b.Pressure([]Holding{{Bytes: held, All: all, Limit: limit}})
		return pressure >= 1
	}
	for range 4 {
		for held := int64(0); !full(held); held += step {
			all += step
		}
		require.False(t, full(1<<20), "a tenant that holds little")
	}
	require.Less(t, all, int64(limit/8*7))
}
