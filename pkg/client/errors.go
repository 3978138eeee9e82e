package client

import (
	"errors"

	"github.com/lullwake/lullwake/pkg/events"
)

// Errors to test for with [errors.Is].
var (
	// ErrNotFound means that the session was never opened, or was closed long ago.
	ErrNotFound = errors.New("no such session")
	// ErrNoWork means that the session was never sent such an event, or has forgotten it.
	ErrNoWork = errors.New("no such work")
	// ErrSessionClosed means that the session is closed, or closing.
	ErrSessionClosed = errors.New("the session is closed")
	// ErrPaused means that the session takes no work until it is resumed.
	ErrPaused = errors.New("the session is paused")
	// ErrDenied means that the session's profile forbids it.
	ErrDenied = errors.New("denied")
	// ErrInputFull means that the event was not stored because too many are waiting.
	ErrInputFull = errors.New("the session's input is full")
	// ErrEnded means that the command has ended, or never started.
	ErrEnded = errors.New("the command has ended")
	// ErrInputClosed means that the command takes no input, or no more.
	ErrInputClosed = errors.New("the command's input is closed")
	// ErrTooLarge means that the event was not stored because of its size.
	ErrTooLarge = errors.New("the event is too large")
	// ErrOutputExpired comes with a valid result: some output was no longer stored, and what
	// remained was written.
	ErrOutputExpired = errors.New("output has expired")
	// ErrUnavailable comes with the context's error when nothing answered before it ended. An
	// event that was being sent may still have been stored.
	ErrUnavailable = errors.New("no answer from Lullwake")
)

// ResultError is a result whose outcome is not ok.
type ResultError struct {
	Result events.Result
}

// Is makes a rejection match [ErrSessionClosed], [ErrPaused] or [ErrDenied], and a failure [ErrEnded] or [ErrInputClosed].
func (e *ResultError) Is(target error) bool {
	return target == errorsByReason[e.Result.Outcome][e.Result.Reason]
}

var errorsByReason = map[events.Outcome]map[string]error{
	events.OutcomeRejected: {events.ReasonSessionClosed: ErrSessionClosed, events.ReasonDenied: ErrDenied, events.ReasonPaused: ErrPaused},
	events.OutcomeFailed:   {events.ReasonAlreadyFinished: ErrEnded, events.ReasonInputClosed: ErrInputClosed},
}

func (e *ResultError) Error() string {
	text := string(e.Result.Outcome)
	if e.Result.Reason != "" {
		text += " (" + e.Result.Reason + ")"
	}
	if e.Result.Message != "" {
		text += ": " + e.Result.Message
	}
	return text
}
