package events

import (
	"bytes"
	"encoding/json"

	"github.com/cloudevents/sdk-go/v2/event"
)

// seesOutput has the scopes of which any one sees what commands, code and agents say.
const seesOutput = ScopeRead | ScopeExec

// resultScopes has, for each field of a [Result], the scopes of which any one sees it. A field that
// is not here is only for those who see everything.
var resultScopes = fieldsByScope(map[Scopes][]string{
	AllScopes:  {"outcome", "reason", "message", "withheld", "durationMs", "truncated", "size", "mode", "modified", "snapshot", "added", "files", "kept"},
	ScopeFiles: {"text", "base64", "object", "entries", "entry"},
	seesOutput: {
		"exitCode", "signal", "pid", "bash", "stdout", "stderr", "stdoutOmitted", "stderrOmitted", "stdoutBytes", "stderrBytes", "capped",
		"processes", "reply", "results", "resultsObject", "resultsOmitted", "mainResult", "error", "executionCount", "newContext", "contextEnded",
	},
})

func fieldsByScope(groups map[Scopes][]string) map[string]Scopes {
	scopes := map[string]Scopes{}
	for scope, fields := range groups {
		for _, field := range fields {
			scopes[field] = scope
		}
	}
	return scopes
}

// Redact returns as much of an event from a session as s may see, and whether that is anything.
// A result is always shown, and says if something is withheld.
func (s Scopes) Redact(e event.Event) (_ event.Event, shown bool) {
	if !s.Has(ScopeExec) && e.Type() == TypeResult {
		e = withoutVariables(e)
	}
	if s.Has(ScopeFiles) && s.HasAny(seesOutput) {
		return e, true
	}
	switch e.Type() {
	case TypeResult:
		return s.redactResult(e)
	case TypeFileChange:
		return e, s.Has(ScopeFiles)
	}
	return e, s.HasAny(seesOutput)
}

// withoutVariables takes the env, which may hold keys, out of a list of processes.
func withoutVariables(e event.Event) event.Event {
	var result Result
	if !bytes.Contains(e.Data(), []byte(`"env":`)) || json.Unmarshal(e.Data(), &result) != nil || len(result.Processes) == 0 {
		return e
	}
	for i := range result.Processes {
		result.Processes[i].Env = nil
	}
	result.Withheld = true
	e.DataEncoded, _ = Marshal(result) // What has been decoded encodes.
	return e
}

func (s Scopes) redactResult(e event.Event) (_ event.Event, shown bool) {
	var fields map[string]json.RawMessage
	if json.Unmarshal(e.Data(), &fields) != nil {
		return e, false
	}
	withheld := false
	for name := range fields {
		if !s.HasAny(resultScopes[name]) {
			delete(fields, name)
			withheld = true
		}
	}
	if !withheld {
		return e, true
	}
	fields["withheld"] = json.RawMessage("true")
	data, err := Marshal(fields)
	e.DataEncoded = data
	return e, err == nil
}
