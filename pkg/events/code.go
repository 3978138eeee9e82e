package events

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
)

// The languages of a [CodeRun].
const (
	// LanguagePython runs on the Jupyter kernel, ipykernel, that the sandbox's image has.
	LanguagePython = "python"
	// LanguageBash runs on bash, or on sh where there is none.
	LanguageBash = "bash"
)

// DefaultContext is the context of a request that names none.
const DefaultContext = "default"

// MIMEColumns is a table in a [Display]: a JSON object with a list of values for each column.
const MIMEColumns = "application/vnd.lullwake.columns+json"

// The reasons for which code fails, besides those of a command.
const (
	// ReasonException goes with [Result.Error].
	ReasonException = "exception"
	// ReasonNoKernel comes with a message that says what to install.
	ReasonNoKernel = "no_kernel"
	// ReasonInterpreterExited means that the interpreter ended before the code did.
	ReasonInterpreterExited = "interpreter_exited"
)

// Interpreter names a lasting interpreter. Each language has its own contexts.
type Interpreter struct {
	// Language is [LanguagePython] when empty.
	Language string `json:"language,omitempty"`
	// Context is [DefaultContext] when empty.
	Context string `json:"context,omitempty"`
}

// WithDefaults fills in what is empty.
func (i Interpreter) WithDefaults() Interpreter {
	return Interpreter{cmp.Or(i.Language, LanguagePython), cmp.Or(i.Context, DefaultContext)}
}

func (i Interpreter) check() error {
	if i = i.WithDefaults(); i.Language != LanguagePython && i.Language != LanguageBash {
		return fmt.Errorf("language must be %s or %s, not %s", LanguagePython, LanguageBash, quote(i.Language))
	}
	return checkName("context", i.Context)
}

// CodeRun runs code in an interpreter that keeps its state, and starts that if need be.
type CodeRun struct {
	Code string `json:"code"`
	Interpreter
	// Cwd is changed to first, and lasts as a cd would.
	Cwd string `json:"cwd,omitempty"`
	// Env holds for this run only.
	Env map[string]string `json:"env,omitempty"`
	// Timeout is the profile's for commands when nil. Zero turns it off.
	Timeout *Duration `json:"timeout,omitempty"`
	// Values adds forms for programs to what Python displays: application/json for a dict or a list,
	// and [MIMEColumns] for a pandas DataFrame.
	Values bool `json:"values,omitempty"`
	// Restart ends the context first, and starts it again in the Cwd that it was last given.
	Restart bool `json:"restart,omitempty"`
	// Queue, if false, runs it beside whatever holds the queue. Runs in one context still take turns.
	Queue *bool `json:"queue,omitempty"`
}

// CodeEnd ends a context, with the code that runs there and every process that it started.
type CodeEnd struct {
	Interpreter
	// Queue, if false, ends it without waiting for earlier work.
	Queue *bool `json:"queue,omitempty"`
}

func (*CodeRun) Type() string { return TypeCodeRun }
func (*CodeEnd) Type() string { return TypeCodeEnd }

func (r *CodeRun) validate() error {
	return cmp.Or(checkOSText("code", r.Code), r.check(), checkPath("cwd", r.Cwd), checkEnv(r.Env), checkDuration("timeout", r.Timeout))
}

func (r *CodeEnd) validate() error { return r.check() }

// Execution is the part of a [Result] that only a [CodeRun] has.
type Execution struct {
	// Results are what the code displayed, in order.
	Results []Display `json:"results,omitzero"`
	// ResultsObject holds Results, as JSON, if they are too large for an event.
	ResultsObject *Object `json:"resultsObject,omitempty"`
	// ResultsOmitted counts those that were left out for their size.
	ResultsOmitted int `json:"resultsOmitted,omitempty"`
	// MainResult is the index in Results of the last expression's value, if it had one.
	MainResult *int `json:"mainResult,omitempty"`
	// Error is the exception that ended the code.
	Error *CodeError `json:"error,omitempty"`
	// ExecutionCount numbers the runs of a context from 1. Empty code does not count.
	ExecutionCount int `json:"executionCount,omitempty"`
	// NewContext says that the interpreter started for this run, and so had no earlier state.
	NewContext bool `json:"newContext,omitempty"`
	// ContextEnded says that the interpreter has ended, and its state with it.
	ContextEnded bool `json:"contextEnded,omitempty"`
}

// Display is one thing that code displayed, in each of its forms, by MIME type.
type Display map[string]json.RawMessage

// Text returns a form such as text/plain or text/html, or the JSON of one that is not a string.
func (d Display) Text(mimeType string) string {
	var text string
	if json.Unmarshal(d[mimeType], &text) != nil {
		return string(d[mimeType])
	}
	return text
}

// Bytes decodes a form that is binary, such as image/png.
func (d Display) Bytes(mimeType string) ([]byte, error) {
	return base64.StdEncoding.DecodeString(d.Text(mimeType))
}

// CodeError is an exception.
type CodeError struct {
	// Name is that of its class, such as ValueError.
	Name  string `json:"name"`
	Value string `json:"value"`
	// Traceback is plain text, with no colours.
	Traceback string `json:"traceback"`
}
