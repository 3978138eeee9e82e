//go:build linux && cluster

package compare

import (
	"cmp"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"

	"github.com/lullwake/lullwake/internal/ring"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/bench/report"
)

const resultMark = "the caller has the result"

// marks are when each step of one start first came. They are read afterwards, from what is stored anyway.
type marks struct {
	began time.Time
	after map[string]time.Duration
}

func newMarks() marks { return marks{time.Now(), map[string]time.Duration{}} }

func (m marks) end(took time.Duration) { m.after[resultMark] = took }

func (m marks) note(step string, at time.Time) {
	after := at.Sub(m.began)
	if _, seen := m.after[step]; !seen && after >= 0 && after <= m.after[resultMark] {
		m.after[step] = after
	}
}

// readCluster goes by the same watches for both sides.
func (m marks) readCluster(k *bare, sandbox string) {
	claims := k.since(m.began, func(c change) bool { return c.isClaim && c.sandbox == sandbox })
	for _, c := range k.since(m.began, func(c change) bool { return c.sandbox == sandbox || len(claims) > 0 && c.name == claims[0].name }) {
		m.note("the cluster has a request", c.at)
		if c.ready && c.isClaim {
			m.note("the claim shows as ready", c.at)
		} else if c.ready && !c.suspend {
			m.note("the Sandbox shows as ready", c.at)
		}
	}
}

func (m marks) readWorkflow(r *rig, of *client.Session) {
	id, tasks := ring.WorkflowID(of.Address()), map[int64]string{}
	// A task's start enters the history only when it ends.
	described, err := r.TemporalClient.DescribeWorkflow(r.Context(), id, "")
	require.NoError(r, err)
	for _, e := range r.History(r.B, id, "").Events {
		at := e.GetEventTime().AsTime()
		switch e.GetEventType() {
		case enums.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED:
			m.note("signal: "+e.GetWorkflowExecutionSignaledEventAttributes().GetSignalName(), at)
		case enums.EVENT_TYPE_WORKFLOW_TASK_STARTED:
			m.note("the workflow runs", at)
		case enums.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED:
			tasks[e.GetEventId()] = e.GetActivityTaskScheduledEventAttributes().GetActivityType().GetName()
			m.note(tasks[e.GetEventId()]+" is scheduled", at)
		case enums.EVENT_TYPE_ACTIVITY_TASK_STARTED:
			m.note(tasks[e.GetActivityTaskStartedEventAttributes().GetScheduledEventId()]+" starts", at)
		case enums.EVENT_TYPE_ACTIVITY_TASK_COMPLETED:
			m.note(tasks[e.GetActivityTaskCompletedEventAttributes().GetScheduledEventId()]+" ends", at)
		}
	}
	for _, task := range described.RawResponse.GetPendingActivities() {
		m.note(task.GetActivityType().GetName()+" starts", task.GetLastStartedTime().AsTime())
	}
}

func (m marks) readEvents(r *rig, of *client.Session) {
	for stored, err := range of.Events(r.Context(), client.Query{Last: 10}) {
		require.NoError(r, err)
		step := "event: " + stored.Event.Type()
		if stored.Event.Type() == events.TypeState {
			var change events.StateChange
			require.NoError(r, stored.Event.DataAs(&change))
			step = "state: " + string(change.State)
		}
		m.note(step, stored.Event.Time())
	}
}

// timeline has the marks of many starts.
type timeline map[string]report.Samples

func (t timeline) add(run marks) {
	for step, after := range run.after {
		samples := t[step]
		samples.Add(after)
		t[step] = samples
	}
}

// beside lists the steps in the order of their medians, with the baseline's times for those that it has too.
func (t timeline) beside(theirs timeline) (rows []report.Row) {
	for step, samples := range t {
		rows = append(rows, report.Row{Key: step, Unit: "ms", Lullwake: samples.Summary(), Baseline: theirs[step].Summary()})
	}
	slices.SortFunc(rows, func(a, b report.Row) int { return cmp.Compare(a.Lullwake.P50, b.Lullwake.P50) })
	return rows
}
