//go:build linux && cluster

package compare

import (
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"

	"github.com/lullwake/lullwake/internal/ring"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/bench/report"
)

var stepNames = [...]struct{ key, title string }{
	{"signal", "The event is stored, and Temporal has its doorbell"},
	{"triage", "The workflow runs Triage"},
	{"start", "Start makes its request"},
	{"cluster", "The cluster shows the sandbox as ready"},
	{"watch", "The watcher signals, and the workflow begins Serve"},
	{"attach", "The exec stream opens, and the runner answers"},
	{"run", "The command is recorded, run and answered"},
}

// steps divide Lullwake's starts. They are read afterwards, from what it stores anyway.
type steps [len(stepNames)]report.Samples

func (s *steps) add(r *rig, of *client.Session, m moments) {
	signalled, scheduled := r.readHistory(of.Address(), m.began)
	marks := []time.Time{
		m.began, signalled, scheduled[signals.Start], m.asked, m.ready, scheduled[signals.Serve], r.ranSince(of, m.began), m.ended,
	}
	if slices.ContainsFunc(marks, time.Time.IsZero) {
		// The workflow continued as new midway. The report says how many starts were divided.
		return
	}
	for i := range s {
		s[i].Add(marks[i+1].Sub(marks[i]))
	}
}

func (s *steps) row(key string, of *legs) report.Row {
	row := report.Row{Key: key, Title: "Where that time goes", Unit: "ms", Lullwake: of.whole.Summary()}
	for i, name := range stepNames {
		row.Parts = append(row.Parts, report.Row{Key: name.key, Title: name.title, Unit: row.Unit, Lullwake: s[i].Summary()})
	}
	return row
}

// readHistory finds the first signal, and the first task of each kind, since a time.
func (r *rig) readHistory(address events.Address, since time.Time) (signalled time.Time, scheduled map[signals.TaskKind]time.Time) {
	scheduled = map[signals.TaskKind]time.Time{}
	for _, e := range r.History(r.B, ring.WorkflowID(address), "").Events {
		at := e.GetEventTime().AsTime()
		kind := signals.TaskKind(e.GetActivityTaskScheduledEventAttributes().GetActivityType().GetName())
		switch {
		case at.Before(since):
		case e.GetEventType() == enums.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED && signalled.IsZero():
			signalled = at
		case kind != "" && scheduled[kind].IsZero():
			scheduled[kind] = at
		}
	}
	return signalled, scheduled
}

func (r *rig) ranSince(s *client.Session, since time.Time) time.Time {
	for stored, err := range s.Events(r.Context(), client.Query{Kind: events.KindState, Last: 3}) {
		require.NoError(r, err)
		var change events.StateChange
		require.NoError(r, stored.Event.DataAs(&change))
		if change.State == events.StateRunning && stored.Event.Time().After(since) {
			return stored.Event.Time()
		}
	}
	return time.Time{}
}
