package record

import "time"

// Trouble is what a session's tasks remember of their failures, to tell those that pass from
// those that do not.
type Trouble struct {
	// DeniedSince and DeniedAt are the first and the last of a run of denials by the cluster.
	DeniedSince time.Time `json:"deniedSince,omitzero"`
	DeniedAt    time.Time `json:"deniedAt,omitzero"`
	// Message names the stored message on which the last Failures tasks have failed, for Cause.
	Message  string `json:"message,omitempty"`
	Failures int    `json:"failures,omitempty"`
	Cause    string `json:"cause,omitempty"`
}

const (
	// denialGap is well over the lifecycle's longest pause between two attempts.
	denialGap   = 20 * time.Second
	maxFailures = 3
)

// NoteDenial returns for how long the cluster has been denying the session's calls.
func (t *Trouble) NoteDenial(now time.Time) time.Duration {
	if now.Sub(t.DeniedAt) > denialGap {
		t.DeniedSince = now
	}
	t.DeniedAt = now
	return now.Sub(t.DeniedSince)
}

// NoteFailure counts a task that failed on a message.
func (t *Trouble) NoteFailure(message, cause string) {
	if t.Message != message {
		t.Message, t.Failures = message, 0
	}
	t.Failures, t.Cause = t.Failures+1, ClipTo(cause, maxKeptMessage)
}

// GivesUpOn reports whether a message has been tried often enough.
func (t *Trouble) GivesUpOn(message string) bool {
	return t.Message == message && t.Failures >= maxFailures
}
