package wire

import (
	"time"

	"github.com/lullwake/lullwake/pkg/events"
)

// Code is work on a lasting interpreter. It takes version 2.
type Code struct {
	Language string `json:"language"`
	Context  string `json:"context"`
	// End ends the interpreter, and runs nothing. Restart ends it first.
	End     bool   `json:"end,omitempty"`
	Restart bool   `json:"restart,omitempty"`
	Text    string `json:"text,omitempty"`
	// Dir, unless it is empty, is changed to first.
	Dir string `json:"dir,omitempty"`
	// Env is the session's, and lasts. RunEnv is laid over it for this run.
	Env    map[string]string `json:"env,omitempty"`
	RunEnv map[string]string `json:"runEnv,omitempty"`
	// Timeout and MaxOutput are as in Exec. MaxResults caps the bytes of what it displays.
	Timeout    time.Duration `json:"timeout,omitempty"`
	MaxOutput  int64         `json:"maxOutput"`
	MaxResults int64         `json:"maxResults"`
}

// CodeOutcome is the part of an Outcome that Code has once its interpreter has started.
type CodeOutcome struct {
	// Results is a JSON array of [events.Display], unless Download says that it is too large for an
	// item, and is to be fetched as a file's content is.
	Results  []byte `json:"-"`
	Download bool   `json:"download,omitempty"`
	// The rest is as in [events.Execution].
	Omitted int               `json:"omitted,omitempty"`
	Main    *int              `json:"main,omitempty"`
	Error   *events.CodeError `json:"error,omitempty"`
	Count   int               `json:"count,omitempty"`
	New     bool              `json:"new,omitempty"`
	Ended   bool              `json:"ended,omitempty"`
}
