package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/lullwake/lullwake/pkg/events"
)

// The limits on a CodeOutcome.
const (
	// MaxInlineResults is the most in Results.
	MaxInlineResults = 256 << 10

	maxErrorName, maxErrorValue, maxTraceback = 256, 4 << 10, 16 << 10
)

// Code is work on a lasting interpreter. It takes version 2.
type Code struct {
	Language string `json:"language"`
	Context  string `json:"context"`
	// End ends the interpreter, and runs nothing. Restart ends it first.
	End     bool   `json:"end,omitempty"`
	Restart bool   `json:"restart,omitempty"`
	Text    string `json:"text,omitempty"`
	// Values is as in [events.CodeRun].
	Values bool `json:"values,omitempty"`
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

// Name is that of its interpreter.
func (c *Code) Name() events.Interpreter {
	return events.Interpreter{Language: c.Language, Context: c.Context}
}

// CodeOutcome is the part of an Outcome that Code has once its interpreter has started.
type CodeOutcome struct {
	// Results is a JSON array of [events.Display], unless Download says that it is too large for an
	// item, and is to be fetched as a file's content is.
	Results  []byte `json:"-"`
	Download bool   `json:"download,omitempty"`
	// Shown counts those results.
	Shown int `json:"shown,omitempty"`
	// The rest is as in [events.Execution].
	Omitted int               `json:"omitted,omitempty"`
	Main    *int              `json:"main,omitempty"`
	Error   *events.CodeError `json:"error,omitempty"`
	Count   int               `json:"count,omitempty"`
	New     bool              `json:"new,omitempty"`
	Ended   bool              `json:"ended,omitempty"`
}

// OmitResults owns up to results that cannot be delivered.
func (c *CodeOutcome) OmitResults() {
	c.Results, c.Download, c.Main, c.Shown, c.Omitted = nil, false, nil, 0, c.Omitted+c.Shown
}

// Lighten gives up the largest part that is left, for a volume with no room. It reports whether there was one.
func (c *CodeOutcome) Lighten() bool {
	switch {
	case c.Results != nil:
		c.OmitResults()
	case c.Error != nil:
		c.Error = nil // The outcome's message names it.
	default:
		return false
	}
	return true
}

// FitError cuts the middle out of what is too long.
func FitError(e events.CodeError) *events.CodeError {
	return &events.CodeError{Name: clipTo(e.Name, maxErrorName), Value: clipTo(e.Value, maxErrorValue), Traceback: clipTo(e.Traceback, maxTraceback)}
}

// CheckResults says why a result could not carry so many results, if it could not.
func CheckResults(results []byte, shown int) error {
	var displays []events.Display
	if len(results) > MaxInlineResults || json.Unmarshal(results, &displays) != nil || len(displays) != shown {
		return fmt.Errorf("%d bytes that are not a short list of %d results", len(results), shown)
	}
	return CheckReply(results)
}

func (c *CodeOutcome) validate() error {
	const most = 1 << 30
	switch {
	case min(c.Shown, c.Omitted, c.Count) < 0 || max(c.Shown, c.Omitted) > most || c.Main != nil && (*c.Main < 0 || *c.Main >= c.Shown):
		return errors.New("a count of results or runs that is out of range")
	case c.Error != nil && *c.Error != *FitError(*c.Error):
		return errors.New("an exception that is too long")
	case c.Results != nil && c.Download:
		return errors.New("both results and a download")
	case c.Download || c.Results == nil && c.Shown == 0:
		return nil
	}
	return CheckResults(c.Results, c.Shown)
}

func (c *Code) valid() bool {
	return (c.Language == events.LanguagePython || c.Language == events.LanguageBash) && c.Timeout >= 0 && c.MaxOutput >= 0 && c.MaxResults >= 0
}
