package api

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/lullwake/lullwake/pkg/events"
)

// tricky is text that looks like the members that are searched for.
var tricky = rapid.Custom(func(t *rapid.T) string {
	return strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{`,"text":`, `,"base64":`, `"`, `}}`, `\`, "é", "\u2028", "<", "a"}), 1, 6).Draw(t, "parts"), "")
})

func TestOutputIsWrittenAndReadAsAnyEventIs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		wrote := append([]byte(tricky.Draw(t, "text")), rapid.SliceOfN(rapid.Byte(), 0, 3).Draw(t, "bytes")...)
		output := events.NewOutput(events.Stderr, rapid.Int64Min(0).Draw(t, "offset"), wrote)
		cause := events.Cause{ID: tricky.Draw(t, "id"), Source: "me"}
		address, at := events.Address{Tenant: "t", Session: "s"}, time.Unix(1, 0)
		envelope, err := events.NewAnswer(address, "id", events.TypeOutput, at, &cause, nil)
		require.NoError(t, err)
		body, err := AppendOutput(nil, envelope, output)
		require.NoError(t, err)

		plain, err := events.Decode(nil, body)
		require.NoError(t, err)
		require.Equal(t, envelope.Context, plain.Context)
		want, err := events.Marshal(output)
		require.NoError(t, err)
		require.JSONEq(t, string(want), string(plain.Data()))

		answer, err := DecodeAnswer(nil, body)
		require.NoError(t, err)
		require.Equal(t, cause, events.CauseOf(answer.Event))
		require.NotContains(t, string(answer.Data()), `,"text"`)
		read, written, err := answer.Output([]byte("stale"))
		require.NoError(t, err)
		require.Equal(t, events.Output{Stream: events.Stderr, Offset: output.Offset}, read)
		require.Equal(t, wrote, written)
	})
}

func TestOutputInAnotherLayoutIsRead(t *testing.T) {
	const head = `{"specversion":"1.0","id":"1","source":"s","type":"dev.lullwake.output","data":`
	for _, data := range []string{
		`{"text":"hi","stream":"stdout","offset":7}`,
		`{"offset":7,"text":"hi","stream":"stdout"}`,
		`{"stream":"stdout","offset":7,"text":"hi","later":"x"}`,
		`{"stream":"stdout","base64":"aGk=","offset":7}`,
		`{"stream":"stdout","offset":7,"base64":"aGk=","later":{"a":1,"text":"no"}}`,
		`{"stream": "stdout", "offset": 7,"text": "hi" }`,
	} {
		answer, err := DecodeAnswer(nil, []byte(head+data+"}"))
		require.NoError(t, err, data)
		output, written, err := answer.Output(nil)
		require.NoError(t, err, data)
		require.Equal(t, []any{events.Stdout, int64(7), "hi"}, []any{output.Stream, output.Offset, string(written)}, data)
	}

	answer, err := DecodeAnswer(nil, []byte(head+`{"stream":"stdout","offset":7,"text":"cut}}`))
	if err == nil {
		_, _, err = answer.Output(nil)
	}
	require.ErrorContains(t, err, "not JSON")
}

func TestAnyOtherAnswerKeepsItsText(t *testing.T) {
	const data = `{"outcome":"ok","text":"a file"}`
	answer, err := DecodeAnswer(nil, []byte(`{"specversion":"1.0","id":"1","source":"s","type":"dev.lullwake.result","data":`+data+"}"))
	require.NoError(t, err)
	require.Equal(t, data, string(answer.Data()))
}
