package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

// Exit codes. Commands that pass on another program's code keep their own high, as timeout(1) does.
const (
	exitError = 1
	exitUsage = 2

	exitRejected   = 122
	exitLost       = 123
	exitTimeout    = 124
	exitOwnError   = 125
	exitNotStarted = 126
	exitCancelled  = 130
	exitBrokenPipe = 141
)

// passesExitCode is the annotation of such commands.
const passesExitCode = "passesExitCode"

// An exitCode ends the program with nothing more to say.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

var exitCodes = map[events.Outcome]int{
	events.OutcomeOK: 0, events.OutcomeRejected: exitRejected, events.OutcomeLost: exitLost,
	events.OutcomeTimeout: exitTimeout, events.OutcomeCancelled: exitCancelled,
}

func exitCodeOf(result events.Result) int {
	switch code, fixed := exitCodes[result.Outcome]; {
	case fixed:
		return code
	case result.Outcome != events.OutcomeFailed:
	case result.Reason == events.ReasonException:
		return exitError
	case result.ExitCode == nil:
		return exitNotStarted
	case *result.ExitCode > 0 && *result.ExitCode < 256: // Any other could wrap round to success.
		return *result.ExitCode
	}
	return exitOwnError
}

const checkServices = "Check that 'lullwake dev', or your installation's ingest and worker, are running."

const checkSnapshots = "Run 'lullwake snapshot ls' to see the snapshots."

// explain adds what to do next to an error.
func explain(err error) string {
	if failure, ok := errors.AsType[*client.ResultError](err); ok {
		// A message may end in a harness's log. The bar keeps its lines from passing for ours.
		text := strings.ReplaceAll(printableLines(strings.TrimSpace(err.Error())), "\n", "\n  | ")
		// Only a snapshot fails for its quota once it has started, and its message says what to do.
		overBudget := failure.Result.Outcome == events.OutcomeFailed && failure.Result.Reason == events.ReasonQuota
		if advice := adviceByReason[failure.Result.Reason]; advice != "" && !overBudget {
			text += "\n" + advice
		}
		if failure.Result.Outcome == events.OutcomeRejected && failure.Result.Reason == events.ReasonNotFound {
			text += "\n" + checkSnapshots
		}
		return text
	}
	var advice string
	switch {
	case errors.Is(err, client.ErrNotFound):
		advice = "Run 'lullwake ls' to see the sessions."
	case errors.Is(err, client.ErrNoSnapshot):
		advice = checkSnapshots
	case errors.Is(err, client.ErrUnavailable):
		advice = checkServices
	case errors.Is(err, client.ErrInputFull):
		advice = "Wait for the queue to drain. Cancel, and suspend or close with --force, still work."
	case errors.Is(err, client.ErrTooLarge):
		advice = "Data that is too large for an event can go through 'lullwake cp'."
	case errors.Is(err, store.ErrNoLetter):
		advice = "Run 'lullwake dead ls' to see those that have neither expired nor been replayed."
	case errors.Is(err, nats.ErrPermissionViolation):
		advice = "Check that the NATS credentials are those of the tenant (--tenant)."
	default:
		return err.Error()
	}
	return err.Error() + "\n" + advice
}

var adviceByReason = map[string]string{
	events.ReasonSessionClosed:  "Start it afresh with 'lullwake open'.",
	events.ReasonPaused:         "End the pause with 'lullwake wake --resume'.",
	events.ReasonIDReused:       "Use a new id for different work.",
	events.ReasonUnknownTenant:  "Check --tenant and $LULLWAKE_TENANT.",
	events.ReasonUnknownProfile: "Check --profile, and that the worker or 'lullwake dev' was given the profile file (--config).",
	events.ReasonStartFailed:    "The workspace is kept, and the next command tries again. To start over with other settings, close the session.",
	events.ReasonDenied:         "The session's profile does not allow this. Its operator can change it, or name another for --profile.",
	events.ReasonQuota:          "Try again later. If the limit is on sessions, close or suspend one that 'lullwake ls' shows.",
	events.ReasonNoHarness:      "Use a session whose profile has a harness (--profile), or run a command with 'lullwake exec'.",
}
