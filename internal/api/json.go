package api

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// A page of a replay holds a command's output, which encoding/json takes several times as long to
// pass through. These options keep its rules.
var jsonOptions = json.JoinOptions(
	jsonv1.DefaultOptionsV1(),
	// It would read everything twice.
	jsonv1.ReportErrorsWithLegacySemantics(false),
	// They could grow a page past the message size that it was cut to.
	jsontext.EscapeForHTML(false), jsontext.EscapeForJS(false),
)

// Marshal writes a reply.
func Marshal(v any) ([]byte, error) { return json.Marshal(v, jsonOptions) }

// Unmarshal reads a reply, or an event in one.
func Unmarshal(data []byte, v any) error { return json.Unmarshal(data, v, jsonOptions) }
