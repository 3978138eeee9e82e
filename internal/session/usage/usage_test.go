package usage

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
)

var dawn = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// shelf holds a session's days as the store does.
type shelf map[Key]Day

func (s shelf) file(tally Tally, labels map[string]string) {
	for _, part := range tally.Days(labels) {
		day := s[part.Key("s")]
		day.Add(part)
		s[part.Key("s")] = day
	}
}

func (s shelf) answer(t *testing.T, q events.UsageQuery, unfiled ...Tally) events.Usage {
	q, err := q.Complete(dawn.AddDate(0, 0, 20))
	require.NoError(t, err)
	sum := NewSum(q)
	sum.Unfiled("s", nil, unfiled)
	for key, day := range s {
		require.NoError(t, sum.Filed(key, day))
	}
	answer, err := sum.Answer()
	require.NoError(t, err)
	return answer
}

func TestAPeriodCutsThroughAStateThatLastsForDays(t *testing.T) {
	var m Meter
	m.Advance(events.StateIdle, dawn.Add(18*time.Hour), dawn.Add(75*time.Hour))
	filed := shelf{}
	filed.file(m.Take(), nil)
	require.Len(t, filed, 4)

	var hours []float64
	for _, row := range filed.answer(t, events.UsageQuery{From: dawn.Add(-5*time.Hour - 30*time.Minute), Step: events.Duration(24 * time.Hour)}).Rows {
		hours = append(hours, row.AwakeSeconds/3600)
	}
	assert.Equal(t, []float64{0.5, 24, 24, 8.5}, hours)
	cut := events.UsageQuery{From: dawn.Add(24*time.Hour - time.Second), To: dawn.Add(24*time.Hour + 234*time.Millisecond)}
	assert.Equal(t, events.Amounts{AwakeSeconds: 1.234}, filed.answer(t, cut).Total)
}

func TestABusySessionStaysSmallAndExactAtEachQuarterHour(t *testing.T) {
	const quarter = 15 * time.Minute
	random, filed, truth := rand.New(rand.NewPCG(1, 1)), shelf{}, map[time.Time]amounts{}
	note := func(at time.Time, measure int, amount int64) {
		used := truth[at.Truncate(quarter)]
		used[measure] += amount
		truth[at.Truncate(quarter)] = used
	}
	var m Meter
	filings, end := 0, dawn.Add(30*time.Hour)
	for now, dozing := dawn, 0; now.Before(end); dozing = 1 - dozing {
		since := now
		m.CountCommand(now)
		note(now, 2, 1)
		for range 1 + random.IntN(100) {
			note(now, dozing, 100)
			now = now.Add(100 * time.Millisecond)
		}
		if m.Advance([]events.State{events.StateRunning, events.StateDozing}[dozing], since, now); m.Crowded() {
			filed.file(m.Take(), nil)
			filings++
		}
	}
	assert.Less(t, filings, 30, "it is filed less than once an hour")
	for _, day := range filed {
		stored, err := json.Marshal(day)
		require.NoError(t, err)
		assert.Less(t, len(stored), 12<<10)
	}
	answer := filed.answer(t, events.UsageQuery{Step: events.Duration(quarter), To: end.Add(quarter)}, m.Tally)
	require.Len(t, answer.Rows, len(truth))
	for _, row := range answer.Rows {
		assert.Equal(t, truth[row.Start].shown(), row.Amounts, row.Start)
	}

	for range 20 {
		cut := dawn.Add(time.Duration(1 + random.Int64N(int64(30*time.Hour))))
		before, after := filed.answer(t, events.UsageQuery{From: dawn, To: cut}, m.Tally).Total, filed.answer(t, events.UsageQuery{From: cut}, m.Tally).Total
		assert.Equal(t, answer.Total.Commands, before.Commands+after.Commands, cut)
		assert.InDelta(t, answer.Total.AwakeSeconds, before.AwakeSeconds+after.AwakeSeconds, 1e-6, cut)
	}
}

func TestWhatIsFiledWhileAnAnswerIsAddedUpCountsOnce(t *testing.T) {
	var m Meter
	m.Advance(events.StateIdle, dawn, dawn.Add(time.Minute))
	m.CountCommand(dawn)
	early := m.Unfiled(events.StateIdle, dawn, dawn.Add(90*time.Second))
	m.Advance(events.StateIdle, dawn, dawn.Add(2*time.Minute))
	m.Sealed = true
	sealed := m.Unfiled(events.StateIdle, dawn, dawn.Add(3*time.Minute))

	filed := shelf{}
	assert.Equal(t, events.Amounts{AwakeSeconds: 180, Commands: 1}, filed.answer(t, events.UsageQuery{}, sealed...).Total)
	taken := m.Take()
	filed.file(taken, nil)
	filed.file(taken, map[string]string{})
	assert.Equal(t, events.Amounts{AwakeSeconds: 120, Commands: 1}, filed.answer(t, events.UsageQuery{}, early...).Total)
	assert.Equal(t, events.Amounts{AwakeSeconds: 180, Commands: 1}, filed.answer(t, events.UsageQuery{}, sealed...).Total)
}

func TestAClockThatIsBehindCountsNoTimeTwice(t *testing.T) {
	var m Meter
	m.Advance(events.StateRunning, dawn, dawn.Add(10*time.Second))
	m.Advance(events.StateIdle, dawn.Add(10*time.Second), dawn.Add(7*time.Second))
	m.Advance(events.StateDozing, dawn.Add(7*time.Second), dawn.Add(12*time.Second))
	m.CountCommand(dawn.Add(9 * time.Second))
	m.CountCommand(dawn.Add(8 * time.Second))
	assert.Equal(t, events.Amounts{AwakeSeconds: 10, DozingSeconds: 2, Commands: 2}, shelf{}.answer(t, events.UsageQuery{}, m.Tally).Total)
}

func TestARecordWithoutAMeterCountsFromItsLastChange(t *testing.T) {
	unfiled := new(Meter).Unfiled(events.StateIdle, dawn, dawn.Add(time.Hour))
	assert.Equal(t, events.Amounts{AwakeSeconds: 3600}, shelf{}.answer(t, events.UsageQuery{}, unfiled...).Total)
	assert.Empty(t, new(Meter).Unfiled(events.StateSuspended, dawn, dawn.Add(time.Hour)))
}

func TestRowsByLabel(t *testing.T) {
	var m Meter
	filed := shelf{}
	for i, labels := range []map[string]string{nil, {"a": "1"}, {"a": "1", "b": ""}, {"a": "2"}} {
		m.Advance(events.StateIdle, dawn, dawn.Add(time.Duration(2<<i-1)*time.Second))
		filed.file(m.Take(), labels)
	}
	rows := func(by string, labels map[string]string) (text string) {
		answer := filed.answer(t, events.UsageQuery{By: by, Labels: labels})
		for _, row := range answer.Rows {
			text += fmt.Sprintf("%s%s=%s:%g ", row.Session, row.Label, row.Value, row.AwakeSeconds)
		}
		return text + fmt.Sprint(answer.Total.AwakeSeconds)
	}
	assert.Equal(t, "s=:15 15", rows("", nil))
	assert.Equal(t, "=:15 15", rows("tenant", nil))
	assert.Equal(t, "=:1 a=1:6 a=2:8 b=:4 15", rows("label", nil))
	assert.Equal(t, "=:11 b=:4 15", rows("label:b", nil))
	assert.Equal(t, "=:2 b=:4 6", rows("label:b", map[string]string{"a": "1"}))
}

func TestTheDefaultPeriodIsTheMonthInWhichItEnds(t *testing.T) {
	q, err := events.UsageQuery{To: dawn.AddDate(0, 1, 0)}.Complete(dawn.AddDate(1, 0, 0))
	require.NoError(t, err)
	assert.Equal(t, dawn, q.From)
	q, err = events.UsageQuery{}.Complete(dawn)
	require.NoError(t, err)
	assert.Equal(t, dawn, q.From)
}
