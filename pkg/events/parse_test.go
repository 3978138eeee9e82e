package events_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
)

var sha = strings.Repeat("ab", 32)

var requests = []struct {
	data string
	want events.Request
}{
	{``, &events.SessionOpen{}},
	{`{"profile":"gpu","idleTimeout":0,"maxLifetime":"1d12h","env":{"_A1":"x\ny"},"labels":{"acme.io/team":""},"volumes":null}`, &events.SessionOpen{
		Profile: "gpu", IdleTimeout: new(events.Duration(0)), MaxLifetime: new(events.Duration(36 * time.Hour)),
		Env: map[string]string{"_A1": "x\ny"}, Labels: map[string]string{"acme.io/team": ""},
	}},
	{`null`, &events.SessionWake{}},
	{" \r\n", &events.SessionSuspend{}},
	{`{"force":true}`, &events.SessionClose{Force: true}},
	{`{"command":["cat",""],"cwd":"/tmp","stdinBase64":"/wA=","timeout":0.25,"background":true,"keepAwake":false}`, &events.Exec{
		Command: events.Command{Argv: []string{"cat", ""}}, Cwd: "/tmp", StdinBase64: []byte{0xff, 0},
		Timeout: new(events.Duration(250 * time.Millisecond)), Background: true, KeepAwake: new(false),
	}},
	{`{"command":"cat","stdin":"\u0000\ud83d\ude00\/","timeout":null}`, &events.Exec{Command: events.Command{Line: "cat"}, Stdin: "\x00😀/"}},
	{`{"id":"7"}`, &events.Cancel{ID: "7", Source: "me"}},
	{`{"id":"1","source":"you"}`, &events.Cancel{ID: "1", Source: "you"}},
	{`{"path":"f","text":"","mode":"644"}`, &events.FileWrite{Path: "f", Content: events.NewContent(nil), Mode: new(events.Mode(0o644))}},
	{`{"path":"f","base64":"","text":null,"append":true}`, &events.FileWrite{Path: "f", Content: events.Content{Base64: []byte{}}, Append: true}},
	{`{"path":".","archive":true,"object":{"name":"o","size":0,"sha256":"` + sha + `"}}`, &events.FileWrite{
		Path: ".", Archive: true, Content: events.Content{Object: &events.Object{Name: "o", SHA256: sha}},
	}},
	{`{"path":"f","offset":9007199254740993,"length":1.0e1}`, &events.FileRead{Path: "f", Offset: 1<<53 + 1, Length: new(int64(10))}},
	{`{"path":"f","old":"a","new":""}`, &events.FileEdit{Path: "f", Old: "a"}},
	{`{}`, &events.FileList{}},
	{`{"path":"d","recursive":true}`, &events.FileRemove{Path: "d", Recursive: true}},
}

func shortType(r events.Request) string { return strings.TrimPrefix(r.Type(), events.TypePrefix) }

func TestRequestsAreReadAndWritten(t *testing.T) {
	for _, r := range requests {
		t.Run(shortType(r.want), func(t *testing.T) {
			in := readData(t, shortType(r.want), r.data)
			require.Nil(t, in.Refusal)
			assert.Equal(t, r.want, in.Request)

			e, err := events.New("me", "1", r.want)
			require.NoError(t, err)
			assert.Equal(t, r.want, read(t, nil, encode(t, e)).Request)
		})
	}
}

var refusals = []struct{ shortType, data, message string }{
	{"exce", `{}`, `unknown type "dev.lullwake.exce": the nearest is "dev.lullwake.exec"`},
	{"close", `{}`, `the nearest is "dev.lullwake.session.close"`},
	{"File.Read", `{}`, `the nearest is "dev.lullwake.file.read"`},
	{"exec.v1", `{}`, `the nearest is "dev.lullwake.exec"`},
	{"result", `{}`, "emits the type"},
	{"turn.done", `{}`, `is for the agent to send`},
	{"session.wake", `{"after":"1h","at":"2030-01-01T00:00:00Z"}`, `give after or at, not both`},
	{"session.wake", `{"name":"n"}`, `name is for an alarm`},
	{"session.wake", `{"at":"tomorrow"}`, `at `},
	{"session.wake", `{"event":"hi"}`, `event must be an object`},
	{"session.wake", `{"event":{"data":"hi"}}`, `event must be a CloudEvent such as`},
	{"session.wake", `{"event":{"type":"dev.lullwake.exec"}}`, `event is for the agent`},
	{"session.open", `{"volumes":[{"name":"v"}]}`, `volumes[0].size is required`},
	{"session.open", `{"volumes":[{"name":"v","size":"1 GB"}]}`, `volumes[0].size must be a size`},
	{"session.open", `{"volumes":[{"name":"v","size":"1Gi"},{"name":"v","size":"2Gi"}]}`, `has the name "v" twice`},
	{"session.open", `{"volumes":[null]}`, `volumes[0] must be an object`},
	{"session.open", `{"containerEnv":[{"name":"A","value":"","container":"c"}]}`, `the nearest is "containerEnv[0].containerName"`},
	{"session.open", `{"containerEnv":[{"name":"A=","value":""}]}`, `containerEnv[0]: env name`},
	{"exec", `{"cmd":"ls"}`, `exec: unknown field "cmd": the nearest is "command"`},
	{"exec", `{"Command":"ls"}`, `the nearest is "command"`},
	{"exec", `{"timeoutSeconds":1}`, `the nearest is "timeout"`},
	{"exec", `{"stdin_base64":null}`, `the nearest is "stdinBase64"`},
	{"exec", `{"\u001b[2J` + strings.Repeat("é", 5000) + `":1}`, `unknown field "\x1b[2J\u00e9`},
	{"exec", `{"command":"a","comm\u0061nd":"b"}`, "command is given twice"},
	{"exec", `{"command":null,"command":"b"}`, "command is given twice"},
	{"exec", `echo hi`, "data is not JSON: unexpected 'e' at byte 1"},
	{"exec", `["ls"]`, "data must be an object, not an array"},
	{"exec", `"{\"command\":\"ls\"}"`, "without encoding it twice"},
	{"exec", ``, "command is required"},
	{"exec", `{"command":""}`, "command must not be empty"},
	{"exec", `{"command":[]}`, "command must not be empty"},
	{"exec", `{"command":[""]}`, "the name of a program"},
	{"exec", `{"command":1}`, "command must be a string or an array of strings, not a number"},
	{"exec", `{"command":["sleep",1]}`, "command item 1 must be a string, not a number"},
	{"exec", `{"command":"a\u0000"}`, "command must not hold a NUL byte"},
	{"exec", `{"command":["a","\u0000"]}`, "command must not hold a NUL byte"},
	{"exec", `{"command":"a\ud83d"}`, "command is not valid UTF-8"},
	{"exec", `{"command":"a","cwd":"\u0000"}`, "cwd must not hold a NUL byte"},
	{"exec", `{"command":"a","env":["A=b"]}`, "env must be an object, not an array"},
	{"exec", `{"command":"a","env":{"A":1}}`, `env entry "A" must be a string, not a number`},
	{"exec", `{"command":"a","env":{"A":null}}`, `env entry "A" must be a string, not null`},
	{"exec", `{"command":"a","env":{"A":"","A":""}}`, `env entry "A" is given twice`},
	{"exec", `{"command":"a","env":{"A":"\u0000"}}`, `env entry "A" must not hold a NUL byte`},
	{"exec", `{"command":"a","env":{"A=secret":""}}`, `env name "A=..." must be`},
	{"exec", `{"command":"a","env":{"1A":""}}`, "not start with a digit"},
	{"exec", `{"command":"a","env":{"":""}}`, `env name ""`},
	{"exec", `{"command":"a","stdin":"a","stdinBase64":"YQ=="}`, "not both"},
	{"exec", `{"command":"a","stdin":"\udc00"}`, "send it as stdinBase64"},
	{"exec", `{"command":"a","stdinBase64":"a-b_"}`, "stdinBase64 must be standard base64"},
	{"exec", `{"command":["a"],"preferBash":true}`, "preferBash is for a command that is a string"},
	{"exec", `{"command":"a","background":"true"}`, "background must be a boolean, not a string"},
	{"exec", `{"command":"a","timeout":-1}`, "timeout must not be negative"},
	{"exec", `{"command":"a","timeout":"30"}`, `timeout must be like "90s"`},
	{"session.open", `{"maxLifetime":1e999}`, "maxLifetime must be at most 36500d"},
	{"session.open", `{"profile":"a b"}`, `profile "a b" must be 1 to 128 of`},
	{"session.open", `{"labels":{"a=b":""}}`, `label name "a=b"`},
	{"session.open", `{"labels":{"a":"\u001b"}}`, "without control characters"},
	{"cancel", `{}`, "id is required"},
	{"cancel", `{"id":""}`, "id must not be empty"},
	{"cancel", `{"id":7}`, "id must be a string, not a number"},
	{"cancel", `{"id":"1"}`, "names itself"},
	{"cancel", `{"id":"2","source":"\n"}`, "source must not hold control characters"},
	{"file.write", `{"path":"f"}`, "exactly one of text, base64 and object"},
	{"file.write", `{"path":"f","text":"","base64":""}`, "exactly one of"},
	{"file.write", `{"path":"","text":""}`, "path must not be empty"},
	{"file.write", `{"path":"f","text":"\ud800\u0041"}`, "send it as base64"},
	{"file.write", `{"path":"f","text":"","mode":644}`, "could be meant as octal or as decimal"},
	{"file.write", `{"path":"f","text":"","mode":"rw-"}`, "three or four octal digits"},
	{"file.write", `{"path":"f","text":"","mode":"4755"}`, "mode must be at most 0777, not 4755"},
	{"file.write", `{"path":"f","text":"","archive":true,"append":true}`, "archive cannot be combined"},
	{"file.write", `{"path":"f","object":"o"}`, "object must be an object, not a string"},
	{"file.write", `{"path":"f","object":{"sha":""}}`, `unknown field "object.sha": the nearest is "object.sha256"`},
	{"file.write", `{"path":"f","object":{"name":"o","sha256":""}}`, "object.size is required"},
	{"file.write", `{"path":"f","object":{"name":"o","size":1,"sha256":"AB"}}`, "64 lower-case hex digits"},
	{"file.read", `{"path":"f","offset":-1}`, "offset must not be negative"},
	{"file.read", `{"path":"f","length":1.5}`, "length must be a whole number"},
	{"file.read", `{"path":"f","length":9223372036854775808}`, "fits in 64 bits"},
	{"file.read", `{"path":"f","length":1,"archive":true}`, "archive cannot be combined"},
	{"file.edit", `{"path":"f","old":"a"}`, "new is required"},
	{"file.edit", `{"path":"f","old":"a","new":null}`, "new is required"},
	{"file.edit", `{"path":"f","old":"","new":"a"}`, "old must not be empty"},
	{"file.list", `{"path":"a\u0000"}`, "path must not hold a NUL byte"},
	{"file.remove", `{"recursive":true}`, "path is required"},
}

func requireRefused(t *testing.T, in events.Input, reason, message string) {
	t.Helper()
	require.NotNil(t, in.Refusal)
	assert.Nil(t, in.Request)
	assert.Equal(t, reason, in.Refusal.Reason)
	assert.Contains(t, in.Refusal.Message, message)
	requireOneShortLine(t, in.Refusal.Message)
	assert.Equal(t, events.Cause{ID: "1", Source: "me", Digest: in.Cause.Digest}, in.Cause)
	assert.NotEmpty(t, in.Cause.Digest)
}

func TestARefusalSaysWhatToFix(t *testing.T) {
	for _, r := range refusals {
		t.Run(r.message, func(t *testing.T) {
			requireRefused(t, readData(t, r.shortType, r.data), events.ReasonInvalidEvent, r.message)
		})
	}
}

func TestAttributesAreJudged(t *testing.T) {
	for message, h := range map[string]header{
		`expirytime attribute must be an RFC 3339 time`:   binary("ce-expirytime", "1700000000"),
		`the profile attribute "../a" must be`:            binary("ce-profile", "../a", "ce-type", "com.example.ping"),
		`profile is "a" but the profile attribute is "b"`: binary("ce-profile", "b", "ce-type", events.TypeSessionOpen),
		`its content type is "text/plain"`:                binary("Content-Type", "text/plain"),
	} {
		t.Run(message, func(t *testing.T) {
			requireRefused(t, read(t, h, `{"profile":"a"}`), events.ReasonInvalidEvent, message)
		})
	}
}

func TestRequestLimits(t *testing.T) {
	entries := func(n int) string {
		m := map[string]string{}
		for i := range n {
			m[fmt.Sprintf("k%d", i)] = ""
		}
		return toJSON(t, m)
	}
	text := func(n int) string { return strings.Repeat("a", n) }
	for _, c := range []struct {
		shortType, format string
		fill              func(int) string
		limit             int
	}{
		{"session.open", `{"env":%s}`, entries, events.MaxEnv},
		{"session.open", `{"labels":%s}`, entries, events.MaxLabels},
		{"session.open", `{"labels":{"a":%q}}`, text, 256},
		{"exec", `{"command":"a","env":{%q:""}}`, text, events.MaxEnvSize},
		{"file.read", `{"path":%q}`, text, 4096},
	} {
		assert.Nil(t, readData(t, c.shortType, fmt.Sprintf(c.format, c.fill(c.limit))).Refusal)
		over := readData(t, c.shortType, fmt.Sprintf(c.format, c.fill(c.limit+1)))
		requireRefused(t, over, events.ReasonTooLarge, fmt.Sprint("limit of ", c.limit))
	}
}

func TestParseBoundsAnEventThatWasNotDecoded(t *testing.T) {
	e := read(t, binary(), "").Event
	e.DataEncoded = []byte(nested(1 << 20))
	requireRefused(t, events.Parse(e), events.ReasonTooLarge, "limit of 64 levels")
	assert.Nil(t, events.Parse(event.Event{}).Request)
}

func TestProfileComesFromTheAttributeOrAnOpen(t *testing.T) {
	assert.Equal(t, "a", read(t, nil, structured("session.wake", `"profile":"a"`)).Profile)
	assert.Equal(t, "a", read(t, nil, structured("session.open", `"data":{"profile":"a"}`)).Profile)
	both := read(t, nil, structured("session.open", `"profile":"a","data":{"profile":"a"}`))
	assert.Nil(t, both.Refusal)
	assert.Equal(t, "a", both.Profile)
}

func TestTheEarliestExpiryIsNotTakenForNone(t *testing.T) {
	assert.False(t, read(t, binary("ce-expirytime", "0001-01-01T00:00:00Z"), "").Expires.IsZero())
}

func TestAForeignTypeIsNeitherRequestNorRefusal(t *testing.T) {
	for _, data := range []string{"", `{"a":1,"a":2}`, "\xff", nested(1000)} {
		in := read(t, binary("ce-type", "dev.lullwakes.exec"), data)
		assert.Nil(t, in.Request)
		assert.Nil(t, in.Refusal)
	}
}

const traceParent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"

func TestAnInvalidTraceParentIsDropped(t *testing.T) {
	for parent, valid := range map[string]bool{
		traceParent:                     true,
		"01" + traceParent[2:] + "-new": true,
		traceParent + "-new":            false,
		"ff" + traceParent[2:]:          false,
		strings.ToUpper(traceParent):    false,
		traceParent[:54]:                false,
		"00-00000000000000000000000000000000-00f067aa0ba902b7-01": false,
		"00-4bf92f3577b34da6a3ce929d0e0e4736-0000000000000000-01": false,
		"none": false,
	} {
		in := read(t, binary("ce-traceparent", parent, "ce-tracestate", "a=b"), execData)
		require.Nil(t, in.Refusal)
		want := []string{"", ""}
		if valid {
			want = []string{parent, "a=b"}
		}
		assert.Equal(t, want, []string{in.Cause.TraceParent, in.Cause.TraceState}, parent)
	}
}

func TestWakeLendsItsSourceAndIDToTheEventThatItCarries(t *testing.T) {
	for given, want := range map[string]string{
		`{"type":"org.tick","data":{"n":1}}`:                          "me 7",
		`{"type":"org.tick","data":{"n":1},"id":"own","source":null}`: "me own",
	} {
		e, err := events.New("me", "7", &events.SessionWake{Event: []byte(given)})
		require.NoError(t, err)
		carried := events.Parse(e).Carried
		require.NotNil(t, carried)
		require.Equal(t, want, carried.Source()+" "+carried.ID())
		require.JSONEq(t, `{"n":1}`, string(carried.Data()))
	}
}

func TestPromptTakesAnyData(t *testing.T) {
	binary := func(contentType, body string) events.Input {
		e, err := events.Decode(map[string][]string{
			"ce-specversion": {"1.0"}, "ce-id": {"1"}, "ce-source": {"me"}, "ce-type": {events.TypePrompt}, "content-type": {contentType},
		}, []byte(body))
		require.NoError(t, err)
		return events.Parse(e)
	}
	require.Equal(t, &events.Prompt{Data: []byte(`"hi"`)}, binary("", `"hi"`).Request)
	require.Equal(t, &events.Prompt{}, binary("text/plain", "hi").Request)
	require.ErrorContains(t, binary("", "hi").Refusal, "such as text/plain")
}
