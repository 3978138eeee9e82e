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
				assert.Positive(t, b.Objects, name)
				reserved += b.Objects
			}
			assert.LessOrEqual(t, reserved, storage, "%v", tenants)
		}
	}
}

func TestAFileOfTheDefaultLimitFitsOnTheOverlaysVolume(t *testing.T) {
	// NATS takes three quarters of 10 GiB less the file system's own, and measuring loses an eighth.
	storage := defaultStorage(9*gib/4*3/8*7, 0)
	require.Greater(t, budgetsOf(storage, map[string]Tenant{"default": {}})["default"].Objects, int64(gib+gib/100))
}
