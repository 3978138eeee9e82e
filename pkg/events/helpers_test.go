package events_test

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
)

type header = map[string][]string

// structured writes an event of one of Lullwake's types with more members after its type.
func structured(shortType string, members ...string) string {
	head := fmt.Sprintf(`"specversion":"1.0","id":"1","source":"me","type":"dev.lullwake.%s"`, shortType)
	return "{" + strings.Join(append([]string{head}, members...), ",") + "}"
}

// binary returns the headers of an exec, changed by pairs of name and value.
func binary(pairs ...string) header {
	h := header{"ce-specversion": {"1.0"}, "ce-id": {"1"}, "ce-source": {"me"}, "ce-type": {events.TypeExec}}
	for i := 0; i < len(pairs); i += 2 {
		h[pairs[i]] = []string{pairs[i+1]}
	}
	return h
}

func read(t require.TestingT, h header, body string) events.Input {
	e, err := events.Decode(h, []byte(body))
	require.NoError(t, err)
	return events.Parse(e)
}

// readData sends data in binary mode, where it need not be JSON to reach Parse.
func readData(t require.TestingT, shortType, data string) events.Input {
	return read(t, binary("ce-type", events.TypePrefix+shortType), data)
}

// meaning is all of an input that must not depend on how it was sent.
func meaning(in events.Input) events.Input {
	in.Event = event.Event{}
	return in
}

func encode(t require.TestingT, e event.Event) string {
	b, err := events.Encode(e)
	require.NoError(t, err)
	return string(b)
}

func toJSON(t require.TestingT, v any) string {
	b, err := json.Marshal(v)
	require.NoError(t, err)
	return string(b)
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

// requireOneShortLine holds a message to what can go into a header or onto a terminal.
func requireOneShortLine(t require.TestingT, message string) {
	require.NotEmpty(t, message)
	require.LessOrEqual(t, len(message), 600, message)
	require.False(t, strings.ContainsFunc(message, func(r rune) bool { return r < ' ' || r > '~' }), "%q", message)
}
