package record

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func TestARunOfDenialsEndsAtAGap(t *testing.T) {
	var trouble Trouble
	for _, denial := range []struct{ at, lasted int }{{0, 0}, {5, 5}, {25, 25}, {46, 0}, {50, 4}} {
		assert.Equal(t, time.Duration(denial.lasted)*time.Second, trouble.NoteDenial(noon.Add(time.Duration(denial.at)*time.Second)), denial.at)
	}
}

func TestClosesAreKeptByTheDayAndOnlyOnePastRemembering(t *testing.T) {
	day := func(n int) time.Time { return noon.AddDate(0, 0, n) }
	var r Record
	for _, at := range []time.Time{day(0), day(1), day(2), day(5), day(10), day(10).Add(time.Hour)} {
		r.NoteClose(at)
	}
	assert.Equal(t, []time.Time{day(2), day(5), day(10).Add(time.Hour)}, r.Closes)
}

func TestALostRecordCostsNoWorkspace(t *testing.T) {
	for _, kind := range signals.TaskKinds() {
		_, moot := (&Editor{Record: &Record{}, Task: signals.Task{Kind: kind}}).Moot(noon, signals.Facts{})
		assert.Equal(t, kind != signals.Triage && kind != signals.Alarm, moot, "%s on a blank record", kind)
	}

	// A sandbox from before the session opened has its files, and a release must not discard it.
	for age, want := range map[time.Duration]Call{time.Second: Discard, time.Minute: Suspend} {
		e := &Editor{Record: &Record{Open: true, Life: Life{OpenedAt: noon}}, Task: signals.Task{Kind: signals.Release}}
		e.Created(sandbox.Status{UID: "S", Created: noon.Add(-age)})
		assert.Equal(t, want, e.Call(), age)
	}
}
