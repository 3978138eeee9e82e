package record

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lullwake/lullwake/pkg/events"
)

func TestNoTimerFromABackupDeletesAWorkspace(t *testing.T) {
	const hour, day = time.Hour, 24 * time.Hour
	opened, now := noon, noon.Add(day)
	passed := Deadline{After: hour, At: opened.Add(hour)}
	for name, test := range map[string]struct {
		life  Life
		limit time.Duration
		// closesIn is zero for never.
		closesIn time.Duration
	}{
		"a deadline":                     {life: Life{Deadline: passed}},
		"one that has yet to pass":       {life: Life{Deadline: Deadline{After: 2 * day, At: now.Add(day)}}},
		"a lifetime":                     {life: Life{MaxLifetime: hour}},
		"a lifetime with a limit":        {Life{MaxLifetime: hour}, 3 * day, 2 * day},
		"one above its limit":            {Life{MaxLifetime: 3 * day}, hour, 2 * day},
		"a sleep":                        {life: Life{MaxAsleep: hour}},
		"a sleep with a limit":           {Life{MaxAsleep: hour}, 2 * hour, 2 * hour},
		"no timer, and a limit":          {limit: hour},
		"an ephemeral deadline":          {Life{Ephemeral: true, Deadline: passed}, 0, hour},
		"an ephemeral lifetime":          {Life{Ephemeral: true, MaxLifetime: 2 * hour}, 0, 2 * hour},
		"an ephemeral one, with a limit": {Life{Ephemeral: true, MaxLifetime: 2 * hour}, day + hour, hour},
	} {
		test.life.OpenedAt = opened
		profile := ProfileTimers{LifetimeLimit: test.limit, AsleepLimit: test.limit}
		e := &Editor{Record: &Record{Open: true, Life: test.life, ChangedAt: opened, Change: events.StateChange{State: events.StateSuspended}}}
		assert.False(t, e.NoteRestore(time.Time{}, now, profile), "%s: there has been no restore", name)
		e.NoteRestore(now, now, profile)
		if test.closesIn == 0 {
			assert.Zero(t, e.ClosesAt(), name)
		} else {
			assert.Equal(t, now.Add(test.closesIn), e.ClosesAt(), name)
		}
		assert.False(t, e.Reached(now, e.DeadlineAt()), "%s: there is time to put off a pause", name)
		assert.Equal(t, e.MaxLifetime != test.life.MaxLifetime, e.Amended, "%s: the claim", name)

		e.MaxAsleep = time.Minute
		assert.False(t, e.NoteRestore(now, now, profile), "%s: what is set afterwards holds", name)
		assert.False(t, e.NoteRestore(opened, now, profile), "%s: a worker that knows of an earlier restore", name)
		assert.Equal(t, now, e.RestoredAt, name)
	}
}

func TestAProfilesOwnTimersStartAgainAtEachRestore(t *testing.T) {
	const hour, day = time.Hour, 24 * time.Hour
	for _, test := range []struct {
		life    Life
		profile ProfileTimers
		// closesIn is zero for never.
		closesIn time.Duration
	}{
		{Life{MaxAsleep: hour}, ProfileTimers{Asleep: hour}, hour},
		{Life{MaxAsleep: hour}, ProfileTimers{Asleep: hour, AsleepLimit: day}, day},
		{Life{MaxAsleep: hour}, ProfileTimers{Asleep: day}, 0},
		{Life{MaxLifetime: hour}, ProfileTimers{Lifetime: hour}, hour},
		{Life{MaxLifetime: hour}, ProfileTimers{Lifetime: day}, 0},
		{Life{}, ProfileTimers{Lifetime: hour, Asleep: hour}, 0},
	} {
		test.life.OpenedAt = noon
		e := &Editor{Record: &Record{Open: true, Life: test.life, ChangedAt: noon, Change: events.StateChange{State: events.StateSuspended}}}
		for _, now := range []time.Time{noon.Add(day), noon.Add(2 * day)} {
			e.NoteRestore(now, now, test.profile)
			if test.closesIn == 0 {
				assert.Zero(t, e.ClosesAt(), test.profile)
			} else {
				assert.Equal(t, now.Add(test.closesIn), e.ClosesAt(), test.profile)
			}
		}
	}
}
