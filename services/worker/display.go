package worker

import (
	"strings"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/lullwake/lullwake/internal/ring"
	"github.com/lullwake/lullwake/internal/session/lifecycle"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
)

// This file is how a session looks in Temporal's UI. Summaries are Markdown there, so they are
// made of our own words only.

var stateAttribute = temporal.NewSearchAttributeKeyKeyword(ring.StateAttribute)

// showState keeps the search attribute current. It outlives continue-as-new.
func showState(ctx workflow.Context, s lifecycle.State) error {
	shown, _ := workflow.GetTypedSearchAttributes(ctx).GetKeyword(stateAttribute)
	if state := searchState(s); state != shown && s.Phase != lifecycle.Loading {
		return workflow.UpsertTypedSearchAttributes(ctx, stateAttribute.ValueSet(state))
	}
	return nil
}

// searchState is the state that users see, except that running and idle are both awake: telling
// them apart would put Temporal in the way of every command.
func searchState(s lifecycle.State) string {
	switch {
	case s.Phase == lifecycle.Asleep:
		return string(events.StateSuspended)
	case s.Phase == lifecycle.Starting && (s.Facts.Workspace != "" || s.Facts.Stowed):
		return string(events.StateResuming)
	}
	return string(s.Phase)
}

var taskSummaries = map[signals.TaskKind]string{
	signals.Triage:  "Answer the events that need no sandbox",
	signals.Queue:   "Wait for a slot in the tenant's quota",
	signals.Serve:   "Run work in the sandbox",
	signals.Start:   "Start the sandbox",
	signals.Shrink:  "Cut the requests of the dozing pod",
	signals.Stow:    "Take the snapshot to sleep as",
	signals.Suspend: "Suspend the sandbox",
	signals.Delete:  "Delete the sandbox and its workspace",
	signals.Release: "Let go of the failed sandbox",
	signals.Observe: "Check on the sandbox",
	signals.Update:  "Update the sandbox's labels and expiry",
	signals.Alarm:   "Do what is due, such as an alarm",
}

func taskSummary(t signals.Task) string {
	summary := taskSummaries[t.Kind]
	if t.Close != nil {
		summary = "Cancel all work, to close"
	}
	if t.Notice == nil {
		return summary
	}
	news := strings.TrimSuffix(string(t.Notice.State)+": "+t.Notice.Why.Reason, ": ")
	return summary + " (now " + news + ")"
}

func nudgeSummary(nudge signals.Nudge) string {
	switch {
	case nudge.Close != nil:
		return "Ask for work to be cancelled, to close"
	case nudge.Sleep:
		return "Ask whether the session is idle"
	}
	return "Make way for the workflow's next run"
}
