package gateway

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
)

func TestUsageHasBoundedSeriesThatAddUp(t *testing.T) {
	var used events.Usage
	for i := range 2 * maxUsageSeries {
		used.Rows = append(used.Rows, events.UsageRow{Session: fmt.Sprint(i), Amounts: events.Amounts{AwakeSeconds: 1, DozingSeconds: 1, Commands: 1, StoredBytes: 1}})
	}
	families, err := usageMetrics(used).Gather()
	require.NoError(t, err)
	require.Len(t, families, 4)
	for _, family := range families {
		sum := 0.0
		for _, series := range family.GetMetric() {
			sum += series.GetGauge().GetValue()
		}
		assert.Len(t, family.GetMetric(), maxUsageSeries+1)
		assert.EqualValues(t, len(used.Rows), sum)
	}
}
