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
		e := &Editor{Record: &Record{Open: true, Life: test.life, ChangedAt: opened, Change: events.StateChange{State: events.StateSuspended}}}
		assert.False(t, e.NoteRestore(time.Time{}, now, test.limit, test.limit), "%s: there has been no restore", name)
		e.NoteRestore(now, now, test.limit, test.limit)
		if test.closesIn == 0 {
			assert.Zero(t, e.ClosesAt(), name)
		} else {
			assert.Equal(t, now.Add(test.closesIn), e.ClosesAt(), name)
		}
		assert.False(t, e.Reached(now, e.DeadlineAt()), "%s: there is time to put off a pause", name)
		assert.Equal(t, e.MaxLifetime != test.life.MaxLifetime, e.Amended, "%s: the claim", name)

		e.MaxAsleep = time.Minute
		assert.False(t, e.NoteRestore(now, now, test.limit, test.limit), "%s: what is set afterwards holds", name)
	}
}
