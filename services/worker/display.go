package worker

import (
	"strings"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/lullwake/lullwake/internal/session"
	"github.com/lullwake/lullwake/internal/signals"
	"github.com/lullwake/lullwake/pkg/events"
)

// This file is how a session looks in Temporal's UI. Summaries are Markdown there, so they are
// made of our own words only.

var stateAttribute = temporal.NewSearchAttributeKeyKeyword(signals.StateAttribute)

// showState keeps the search attribute current. It outlives continue-as-new.
func showState(ctx workflow.Context, s session.State) error {
	shown, _ := workflow.GetTypedSearchAttributes(ctx).GetKeyword(stateAttribute)
	if state := searchState(s); state != shown && s.Phase != session.Loading {
		return workflow.UpsertTypedSearchAttributes(ctx, stateAttribute.ValueSet(state))
	}
	return nil
}

// searchState is the state that users see, except that running and idle are both awake: telling
// them apart would put Temporal in the way of every command.
func searchState(s session.State) string {
	switch {
	case s.Phase == session.Asleep:
		return string(events.StateSuspended)
	case s.Phase == session.Starting && s.Facts.Workspace != "":
		return string(events.StateResuming)
	}
	return string(s.Phase)
}

var taskSummaries = map[session.TaskKind]string{
	session.Triage:  "Answer the events that need no sandbox",
	session.Queue:   "Wait for a slot in the tenant's quota",
	session.Serve:   "Run work in the sandbox",
	session.Start:   "Start the sandbox",
	session.Suspend: "Suspend the sandbox",
	session.Delete:  "Delete the sandbox and its workspace",
	session.Release: "Let go of the failed sandbox",
	session.Observe: "Check on the sandbox",
	session.Update:  "Update the sandbox's labels and expiry",
	session.Alarm:   "Do what is due, such as an alarm",
}

func taskSummary(t session.Task) string {
	summary := taskSummaries[t.Kind]
	if t.Close != nil {
		summary = "Cancel all work, to close"
	}
	if t.Notice == nil {
		return summary
	}
	news := strings.TrimSuffix(string(t.Notice.State)+": "+t.Notice.Cause.Reason, ": ")
	return summary + " (now " + news + ")"
}

func nudgeSummary(nudge session.Nudge) string {
	switch {
	case nudge.Close != nil:
		return "Ask for work to be cancelled, to close"
	case nudge.Sleep:
		return "Ask whether the session is idle"
	}
	return "Make way for the workflow's next run"
}
