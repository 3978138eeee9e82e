package events_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
)

var demo = events.Address{Tenant: "acme", Session: "demo"}

func TestEncodeKeepsDataOfEveryKind(t *testing.T) {
	for _, c := range []struct{ contentType, body, want string }{
		{"", "", `"type":"com.example.ping"}`},
		{"", "{\"a\":\r\n \"<&>\"}", `"data":{"a":"<&>"}}`},
		{"", "\xff", `"data_base64":"/w=="}`},
		{"application/a+json", `"{}"`, `"data":"{}"}`},
		{"application/json", "null", `"data":null}`},
		{"application/json", `1,"id":"2"`, `"data_base64":"MSwiaWQiOiIyIg=="}`},
		{"text/plain", "{\"\\\n\x00é", `"data":"{\"\\\n\u0000é"}`},
		{"image/png", "\x89PNG", `"data_base64":"iVBORw=="}`},
	} {
		in := read(t, binary("ce-type", foreignType, "Content-Type", c.contentType), c.body)
		encoded := encode(t, in.Event)
		assert.True(t, strings.HasSuffix(encoded, c.want), "%s should end in %s", encoded, c.want)
		assert.Equal(t, in.Cause, read(t, nil, encoded).Cause)
	}
}

func TestEncodeTakesAnEventMadeWithTheSDK(t *testing.T) {
	e := read(t, binary(), "").Event
	e.SetSubject("s")
	e.SetDataSchema("urn:schema")
	e.SetTime(time.Date(2030, 1, 2, 3, 4, 5, 6, time.FixedZone("", 3600)))
	e.SetExtension("expirytime", time.Date(2031, 1, 1, 0, 0, 0, 0, time.UTC))
	e.SetExtension("n", 7)
	e.SetExtension("b", true)
	require.NoError(t, e.SetData("application/json", map[string]string{"command": "ls"}))
	assert.JSONEq(t, toJSON(t, e), encode(t, e))
}

func TestEncodeRefusesWhatDecodeWould(t *testing.T) {
	for cause, spoil := range map[string]func(*event.Event){
		"no attributes":       func(e *event.Event) { e.Context = nil },
		`must be "1.0"`:       func(e *event.Event) { e.SetSpecVersion("0.3") },
		"control characters":  func(e *event.Event) { e.SetID("a\nb") },
		"bad key":             func(e *event.Event) { e.SetExtension("a-b", "") },
		"reserved name":       func(e *event.Event) { e.Context.(*event.EventContextV1).Extensions["id"] = "2" },
		"limit of 64 levels":  func(e *event.Event) { e.DataEncoded = []byte(nested(65)) },
		"limit of 1024 bytes": func(e *event.Event) { e.SetExtension("x", strings.Repeat("a", 1025)) },
	} {
		e := read(t, binary("ce-x", "1"), "").Event
		spoil(&e)
		_, err := events.Encode(e)
		assert.ErrorContains(t, err, cause)
	}
}

func TestNewRefusesWhatJSONWouldHide(t *testing.T) {
	ls := events.Command{Line: "ls"}
	for message, r := range map[string]events.Request{
		"not both":                     &events.Exec{Command: events.Command{Line: "a", Argv: []string{"b"}}},
		"send it as stdinBase64":       &events.Exec{Command: ls, Stdin: "\xff"},
		"timeout must not be negative": &events.Exec{Command: ls, Timeout: new(events.Duration(-1))},
		"timeout must be at most":      &events.Exec{Command: ls, Timeout: new(events.Duration(math.MaxInt64))},
		"path is not valid UTF-8":      &events.FileRead{Path: "\xff"},
		"new is not valid UTF-8":       &events.FileEdit{Path: "f", Old: "a", New: "\xff"},
	} {
		_, err := events.New("me", "1", r)
		var refusal *events.Refusal
		require.ErrorAs(t, err, &refusal)
		assert.Contains(t, refusal.Message, message)
	}
	_, err := events.New("me", "1", (*events.Exec)(nil))
	require.ErrorContains(t, err, "nil")
	_, err = events.New("me", "", &events.SessionWake{})
	require.ErrorContains(t, err, `"id" must not be empty`)
}

func TestAnAnswerCarriesItsCause(t *testing.T) {
	cause := events.Cause{
		ID: " 1 ", Source: "my agent", Digest: "d", Sequence: math.MaxUint64,
		CorrelationID: "c", TraceParent: traceParent, TraceState: "a=b",
	}
	at := time.Date(2030, 1, 2, 4, 0, 0, 0, time.FixedZone("", 3600))
	answer, err := events.NewAnswer(demo, "r", events.TypeResult, at, &cause, events.Result{Outcome: events.OutcomeOK, Stdout: new("")})
	require.NoError(t, err)
	assert.JSONEq(t, `{
		"specversion":"1.0", "id":"r", "source":"/lullwake/acme/demo", "type":"dev.lullwake.result",
		"time":"2030-01-02T03:00:00Z", "datacontenttype":"application/json",
		"causationid":" 1 ", "causationsource":"my agent", "causationdigest":"d",
		"causationsequence":"18446744073709551615", "correlationid":"c",
		"traceparent":"`+traceParent+`", "tracestate":"a=b",
		"data":{"outcome":"ok","stdout":""}
	}`, encode(t, answer))
	assert.Equal(t, cause, events.CauseOf(read(t, nil, encode(t, answer)).Event))

	state, err := events.NewAnswer(demo, "s", events.TypeState, at, nil, events.StateChange{State: events.StateIdle})
	require.NoError(t, err)
	assert.Zero(t, events.CauseOf(state))
}
