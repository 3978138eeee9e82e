package store

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/session/usage"
	"github.com/lullwake/lullwake/pkg/events"
)

var newYear = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func awakeFor(days int, labels map[string]string) []usage.Day {
	var m usage.Meter
	m.Advance(events.StateIdle, newYear, newYear.AddDate(0, 0, days))
	return m.Days(labels)
}

func daysAwake(t *testing.T, s *Store, tenant string, q events.UsageQuery) (days float64, keptSince time.Time) {
	q, err := q.Complete(newYear.AddDate(0, 0, 20))
	require.NoError(t, err)
	sum := usage.NewSum(q)
	keptSince, err = s.ReadUsage(t.Context(), tenant, q, sum.Filed)
	require.NoError(t, err)
	answer, err := sum.Answer()
	require.NoError(t, err)
	return answer.Total.AwakeSeconds / (24 * 3600), keptSince
}

func TestUsageIsFiledOnceAndFoundForAnyPeriod(t *testing.T) {
	s, _ := setUp(t)
	days := awakeFor(70, nil)
	for _, filing := range [][]usage.Day{days[:3], days, days} {
		require.NoError(t, s.FileUsage(t.Context(), address, filing))
	}
	require.NoError(t, s.FileUsage(t.Context(), events.Address{Tenant: "t", Session: "second"}, days[:1]))
	require.NoError(t, s.FileUsage(t.Context(), events.Address{Tenant: "other", Session: "s"}, days[:1]))
	day := func(n float64) time.Time { return newYear.Add(time.Duration(n * 24 * float64(time.Hour))) }
	for want, q := range map[float64]events.UsageQuery{
		2: {From: day(0), To: day(1)}, 1.75: {From: day(29.5), To: day(31.25)}, 39: {From: day(30.5), To: day(69.5)},
		71: {From: day(-5000), To: day(5000)}, 1: {Session: "second"}, 0: {From: day(70), To: day(80)},
	} {
		got, _ := daysAwake(t, s, "t", q)
		assert.Equal(t, want, got, q)
	}
}

func TestUsageOutlastsTheOutputAndKeepsItsRetention(t *testing.T) {
	conn := connect(t)
	for _, step := range [][2]time.Duration{{KeepRetention, defaultUsageRetention}, {0, 0}, {KeepRetention, 0}, {time.Hour, time.Hour}, {KeepRetention, time.Hour}} {
		s, err := Setup(t.Context(), conn, Settings{Retention: time.Second, UsageRetention: step[0], Storage: 1 << 30})
		require.NoError(t, err)
		assert.Equal(t, step[1], allStreams(t, s)[used.stream()].Config.MaxAge)
		_, keptSince := daysAwake(t, s, "t", events.UsageQuery{})
		assert.Equal(t, step[1] == 0, keptSince.IsZero())
	}
}

func TestOneTenantsUsageDoesNotDisplaceAnothers(t *testing.T) {
	s, err := Setup(t.Context(), connect(t), Settings{Storage: 64 << 20})
	require.NoError(t, err)
	m := s.Meter(func() map[string]Tenant { return twoTenants })
	survey(t, m)
	require.NoError(t, s.FileUsage(t.Context(), events.Address{Tenant: "other", Session: "s"}, awakeFor(2, nil)))
	began := time.Now()
	const filings = 150
	for i := range filings {
		require.NoError(t, s.FileUsage(t.Context(), address, awakeFor(1, map[string]string{fmt.Sprint(i): strings.Repeat("x", 16<<10)})))
		require.NoError(t, m.thinUsage(t.Context()))
	}
	days, keptSince := daysAwake(t, s, "other", events.UsageQuery{})
	assert.Equal(t, 2.0, days)
	assert.Zero(t, keptSince)
	days, keptSince = daysAwake(t, s, "t", events.UsageQuery{})
	assert.Greater(t, days, 20.0)
	assert.Less(t, days, filings/2.0)
	assert.True(t, keptSince.After(began), "the answer says that it is not whole")
}
