package inbox

import (
	"time"

	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
)

// upgradePause is how long an outdated runner is left alone after traffic on a port or terminal, or
// once it could not be replaced. Its template may be upgraded well after the workers are.
const upgradePause = time.Minute

// AskUpgrade asks whether a suspend would bring another runner, and cut no port or terminal.
type AskUpgrade struct{ Possible bool }

// RunnerOutdated follows [Inbox.Attached] if the runner is of the release before.
func (in *Inbox) RunnerOutdated() {
	r := in.record
	if in.runner.outdated = true; r.Change.State == events.StateIdle && r.ActiveAt.After(r.ChangedAt) {
		// What it did since it last came to rest may have been such traffic.
		in.putOffUpgrade(r.ActiveAt)
	}
}

func (in *Inbox) putOffUpgrade(since time.Time) { in.upgradeAt = since.Add(upgradePause) }

// upgrading suspends the session for the sake of its runner, if that costs nothing that an idle
// timeout would have spared. It reports whether work has to wait, and then that wakes the session.
func (in *Inbox) upgrading() bool {
	r := in.runner
	quiet := r.adopted && len(r.jobs) == 0 && r.upload == nil && r.ending == nil && len(in.record.Stops) == 0
	if !r.outdated || !quiet || in.record.Ephemeral || len(in.profile().Servers) > 0 || !in.due(in.upgradeAt) {
		return false
	}
	switch upgrade := ask(in, nil, &AskUpgrade{}); {
	case upgrade == nil:
	case upgrade.Possible:
		in.end(signals.WantSuspend, signals.Why{Reason: signals.ReasonRunnerUpgrade, Message: "the sandbox wakes with a newer runner"})
	default:
		in.putOffUpgrade(in.now)
		return false
	}
	return true
}

// upgradeAtRest comes when every event that could be taken has been.
func (in *Inbox) upgradeAtRest() {
	if in.waiting() == nil {
		in.upgrading()
	}
}
