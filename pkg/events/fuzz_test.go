package events_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
)

// checkMessage holds what must be true of any message at all: it is dead-lettered with a cause
// that fits a header, or else it can be answered, and copied without changing its meaning.
func checkMessage(t require.TestingT, h header, body []byte) (in events.Input) {
	e, err := events.Decode(h, body)
	if err != nil {
		requireOneShortLine(t, err.Error())
		return in
	}
	require.NoError(t, e.Validate())
	in = events.Parse(e)
	if in.Refusal != nil {
		require.Nil(t, in.Request)
		requireOneShortLine(t, in.Refusal.Message)
	} else {
		require.Equal(t, strings.HasPrefix(e.Type(), events.TypePrefix), in.Request != nil)
	}

	copied := encode(t, e)
	require.True(t, json.Valid([]byte(copied)), copied)
	require.NotContains(t, copied, "\n")
	require.Equal(t, meaning(in), meaning(read(t, nil, copied)))

	answer, err := events.NewAnswer(demo, "1", events.TypeResult, time.Time{}, &in.Cause, nil)
	require.NoError(t, err)
	require.Equal(t, in.Cause, events.CauseOf(read(t, nil, encode(t, answer)).Event))
	return in
}

func FuzzDecode(f *testing.F) {
	add := func(m message) {
		var lines strings.Builder
		for name, values := range m.header {
			lines.WriteString(name + ":" + values[0] + "\n")
		}
		f.Add(lines.String(), []byte(m.body))
	}
	for _, m := range sameExec {
		add(m)
	}
	for _, fault := range faults() {
		add(fault.message)
	}
	add(message{binary("ce-type", foreignType, "content-type", "text/plain", "ce-traceparent", traceParent), "hi"})
	add(message{nil, `{"specversion":"1.0","id":"1","source":"a:b","type":"t","dataschema":"a:b","data_base64":"W10="}`})

	f.Fuzz(func(t *testing.T, lines string, body []byte) {
		h := header{}
		for line := range strings.SplitSeq(lines, "\n") {
			name, value, _ := strings.Cut(line, ":")
			h[name] = append(h[name], value)
		}
		checkMessage(t, h, body)
	})
}

// FuzzParse compares every request that Parse takes with encoding/json's reading of the same data.
func FuzzParse(f *testing.F) {
	for _, r := range requests {
		f.Add(shortType(r.want), []byte(r.data))
	}
	for _, r := range refusals {
		f.Add(r.shortType, []byte(r.data))
	}
	f.Fuzz(func(t *testing.T, shortType string, data []byte) {
		in := checkMessage(t, binary("ce-type", events.TypePrefix+shortType), data)
		if in.Request == nil {
			return
		}
		e, err := events.New("me", "1", in.Request)
		require.NoError(t, err)
		require.JSONEq(t, string(e.Data()), toJSON(t, read(t, nil, encode(t, e)).Request))

		var sent, taken map[string]any
		if json.NewDecoder(bytes.NewReader(in.Event.Data())).Decode(&sent) != nil {
			return // No data, or a number too large for a float.
		}
		require.NoError(t, json.Unmarshal(e.Data(), &taken))
		for _, name := range []string{"command", "cwd", "env", "stdin", "labels", "id", "path", "text", "old", "new", "force", "recursive"} {
			if v, ok := taken[name]; ok {
				require.Equal(t, sent[name], v, name)
			}
		}
	})
}
