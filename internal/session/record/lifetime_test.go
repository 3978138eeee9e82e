package record

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lullwake/lullwake/pkg/events"
)

func TestOnlyALifetimeThatNobodyAskedForIsDropped(t *testing.T) {
	const old = 48 * time.Hour
	for name, test := range map[string]struct {
		life            Life
		ofProfile, want time.Duration
	}{
		"the old default":         {Life{MaxLifetime: old}, 0, 0},
		"the profile has more":    {Life{MaxLifetime: old}, 2 * old, 2 * old},
		"the profile has as much": {Life{MaxLifetime: old}, old, old},
		"the profile has less":    {Life{MaxLifetime: old}, time.Hour, old},
		"another value":           {Life{MaxLifetime: time.Hour}, 0, time.Hour},
		"chosen since":            {Life{MaxLifetime: old, LifetimeChosen: true}, 0, old},
		"ephemeral":               {Life{MaxLifetime: old, Ephemeral: true}, 0, old},
	} {
		record := Record{Open: true, Life: test.life}
		record.DropUnaskedLifetime(test.ofProfile)
		assert.Equal(t, test.want, record.MaxLifetime, name)
		assert.Equal(t, test.want != test.life.MaxLifetime, record.Amended, "%s: the claim", name)
		assert.False(t, record.MayHaveUnaskedLifetime(), name)
	}
}

func TestWhenASessionCloses(t *testing.T) {
	opened := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	at := func(hours int) time.Time {
		if hours == 0 {
			return time.Time{}
		}
		return opened.Add(time.Duration(hours) * time.Hour)
	}
	// Each came into its state after an hour, and is asked after two.
	for name, test := range map[string]struct {
		state               events.State
		lifetime, maxAsleep int
		alarms              []int
		closes, lastsUntil  int
	}{
		"no timer":                 {state: events.StateSuspended},
		"a lifetime":               {events.StateIdle, 9, 0, nil, 9, 9},
		"awake":                    {events.StateIdle, 0, 3, nil, 0, 5},
		"asleep":                   {events.StateSuspended, 9, 3, nil, 4, 4},
		"failed":                   {events.StateFailed, 0, 3, nil, 4, 4},
		"the lifetime comes first": {events.StateSuspended, 3, 5, nil, 3, 3},
		"alarms wake it":           {events.StateSuspended, 0, 3, []int{3, 5, 20}, 0, 8},
	} {
		record := Record{Open: true, Change: events.StateChange{State: test.state}, ChangedAt: at(1), Life: Life{
			OpenedAt: opened, MaxLifetime: time.Duration(test.lifetime) * time.Hour, MaxAsleep: time.Duration(test.maxAsleep) * time.Hour,
		}}
		for _, hours := range test.alarms {
			record.Alarms = append(record.Alarms, events.Alarm{At: at(hours)})
		}
		assert.Equal(t, at(test.closes), record.ClosesAt(), name)
		assert.Equal(t, at(test.lastsUntil), record.LastsUntil(at(2)), name)
	}
}
