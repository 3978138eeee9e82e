package store

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
)

const gib = 1 << 30

func TestAllCapsTogetherFitTheStorage(t *testing.T) {
	for _, storage := range []int64{MinStorage, 10 * gib} {
		for _, tenants := range []map[string]Tenant{{"a": {}}, {"a": {}, "b": {}, "c": {Quota: 4 << 20}}, {"a": {}, "b": {Quota: 100 * gib}}} {
			reserved := share(events.InStream, storage) / 2
			for _, config := range (Settings{}).streams(0) {
				reserved += share(config.Name, storage)
			}
			for name, b := range budgetsOf(storage, tenants) {
				assert.Positive(t, b.objects, name)
				reserved += b.objects
			}
			assert.LessOrEqual(t, reserved, storage, "%v", tenants)
		}
	}
}

func TestAFileOfTheDefaultLimitFitsOnTheOverlaysVolume(t *testing.T) {
	// NATS takes three quarters of 10 GiB less the file system's own, and measuring loses an eighth.
	storage := defaultStorage(9*gib/4*3/8*7, 0)
	require.Greater(t, budgetsOf(storage, map[string]Tenant{"default": {}})["default"].objects, int64(gib+gib/100))
}

func TestFloodsLeaveRoomInASharedStream(t *testing.T) {
	const limit, step = 1 << 30, 1 << 10
	b, all := budget{total: 100 * gib, weight: 0.2}, int64(0)
	full := func(held int64) bool {
		pressure, _ := b.pressure([]holding{{bytes: held, all: all, limit: limit}})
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
