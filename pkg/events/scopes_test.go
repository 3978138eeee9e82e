package events

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func eventOfType(t *testing.T, eventType, rest string) event.Event {
	t.Helper()
	e, err := Decode(nil, fmt.Appendf(nil, `{"specversion":"1.0","id":"1","source":"me","type":%q,%s}`, eventType, rest))
	require.NoError(t, err)
	return e
}

func TestNoListOfScopesIsTakenForAll(t *testing.T) {
	for text, cause := range map[string]string{
		`[]`: "empty", `null`: "empty", `[""]`: "not a scope", `["read","exce"]`: `"exce" is not a scope`, `["READ"]`: "not a scope",
		`["*"]`: "not a scope", `"read"`: "must be a list", `[1]`: "must be a list",
	} {
		request := struct{ Scopes Scopes }{AllScopes}
		assert.ErrorContains(t, json.Unmarshal([]byte(`{"scopes":`+text+`}`), &request), cause, text)
	}
	scopes, err := ParseScopes("manage", "read", "read")
	require.NoError(t, err)
	assert.Equal(t, "read manage", scopes.String())
}

func TestEveryTypeHasAScope(t *testing.T) {
	for _, eventType := range Types() {
		assert.NotZero(t, ScopeOf(eventType), "%s needs a Scope in typeTable", eventType)
		assert.False(t, ScopeOf(eventType).HasAny(ScopeRead|ScopePorts), "%s could be sent by a token that only looks", eventType)
	}
	assert.Error(t, (AllScopes&^ScopeRead).NeedAny("what was forgotten", 0))
}

func TestAnEventNeedsTheScopesOfAllThatItDoes(t *testing.T) {
	for _, c := range []struct {
		eventType, rest string
		needs           Scopes
	}{
		{TypeExec, `"data":{"command":"ls","env":{"A":"b"}}`, ScopeExec},
		{TypeExec, `"profile":"wider","data":{"command":"ls"}`, ScopeExec | ScopeManage},
		{TypeProcessInput, `"data":{"id":"2","text":"rm x"}`, ScopeExec},
		{TypePrompt, `"data":"hi"`, ScopeExec},
		{"com.example.comment", `"data":{}`, ScopeExec},
		{"file.read", `"data":{"path":"a"}`, ScopeExec},
		{TypeFileRead, `"data":{"path":"a"}`, ScopeFiles},
		{TypeFileWrite, `"profile":"wider","data":{"path":"a","text":""}`, ScopeFiles | ScopeManage},
		{TypeSessionOpen, `"data":{"profile":"p","from":"base","labels":{"a":"b"}}`, ScopeManage},
		{TypeSessionOpen, `"data":{"env":{"BASH_ENV":"x"}}`, ScopeManage | ScopeExec},
		{TypeSessionOpen, `"data":{"containerEnv":[{"name":"LD_PRELOAD","value":"x"}]}`, ScopeManage | ScopeExec},
		{TypeSessionWake, `"data":{"after":"1h"}`, ScopeManage},
		{TypeSessionWake, `"data":{"after":"1h","event":{"type":"dev.lullwake.prompt"}}`, ScopeManage | ScopeExec},
		{TypeSessionWake, `"data":{"event":{"type":"com.example.now"}}`, ScopeManage | ScopeExec},
		{TypeSnapshotRestore, `"data":{"snapshot":"base"}`, ScopeManage},
	} {
		in := Parse(eventOfType(t, c.eventType, c.rest))
		require.Nil(t, in.Refusal)
		for scopes := range AllScopes + 1 {
			_, refused := errors.AsType[*ScopeError](scopes.Permit(in))
			assert.Equal(t, !scopes.Has(c.needs), refused, "%s %s with [%s]", c.eventType, c.rest, scopes)
		}
	}
}

func TestWhatCannotBeReadIsNotPassedOn(t *testing.T) {
	for _, eventType := range []string{TypeSessionOpen, TypePrefix + "of.a.later.release"} {
		in := Parse(eventOfType(t, eventType, `"data":{"laterField":"rm x"}`))
		assert.Equal(t, in.Refusal, ScopeManage.Permit(in))
		assert.NoError(t, AllScopes.Permit(in), "the session is to reject it")
	}
}

func TestEveryFieldOfAResultHasItsReaders(t *testing.T) {
	var names []string
	for _, field := range reflect.VisibleFields(reflect.TypeFor[Result]()) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			names = append(names, name)
		}
	}
	assert.ElementsMatch(t, names, slices.Collect(maps.Keys(resultScopes)))
}

func TestAnswersShowOnlyWhatTheScopesSee(t *testing.T) {
	const whole = `{"outcome":"ok","stdout":"printed","text":"content","later":1}`
	result := eventOfType(t, TypeResult, `"data":`+whole)
	for scopes, want := range map[Scopes]string{
		ScopeRead:              `{"outcome":"ok","stdout":"printed","withheld":true}`,
		ScopeExec:              `{"outcome":"ok","stdout":"printed","withheld":true}`,
		ScopeFiles:             `{"outcome":"ok","text":"content","withheld":true}`,
		ScopeManage:            `{"outcome":"ok","withheld":true}`,
		ScopeRead | ScopeFiles: whole,
	} {
		redacted, shown := scopes.Redact(result)
		require.True(t, shown)
		assert.JSONEq(t, want, string(redacted.Data()), scopes.String())

		for eventType, readers := range map[string]Scopes{TypeOutput: ScopeRead | ScopeExec, "com.example.said": ScopeRead | ScopeExec, TypeFileChange: ScopeFiles} {
			_, shown := scopes.Redact(eventOfType(t, eventType, `"data":{}`))
			assert.Equal(t, scopes.HasAny(readers), shown, "%s with [%s]", eventType, scopes)
		}
	}
	assert.JSONEq(t, whole, string(result.Data()), "other readers share the event")
}

func TestACommandsVariablesAreOnlyForThoseWhoMayRunOne(t *testing.T) {
	result := eventOfType(t, TypeResult, `"data":{"outcome":"ok","processes":[{"pid":7,"env":{"KEY":"secret"}}]}`)
	for _, scopes := range []Scopes{ScopeRead, ScopeRead | ScopeFiles, ScopeExec} {
		redacted, _ := scopes.Redact(result)
		assert.Contains(t, string(redacted.Data()), `"pid":7`)
		assert.Equal(t, scopes == ScopeExec, strings.Contains(string(redacted.Data()), "secret"), scopes.String())
	}
}
