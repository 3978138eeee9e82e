package contract

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

type message struct {
	header nats.Header
	body   string
}

func binaryExec(id string, pairs ...string) nats.Header {
	h := nats.Header{"ce-specversion": {"1.0"}, "ce-id": {id}, "ce-source": {"me"}, "ce-type": {events.TypeExec}}
	for i := 0; i < len(pairs); i += 2 {
		h.Set(pairs[i], pairs[i+1])
	}
	return h
}

// forms returns one exec in each form, the clean one first. Its id is "é+ " and then n.
func forms(n int) []message {
	const data = `{"command":"echo ran >> runs; echo 'é+<&>'"}`
	id, encodedID := formID(n), fmt.Sprint("%C3%A9+%20", n)
	event := func(members string) string {
		return strings.TrimSuffix(envelope(id, "exec"), "}") + "," + members + "}"
	}
	clean := event(`"data":` + data)
	return []message{
		{nats.Header{"Content-Type": {events.ContentType}}, clean},
		{nil, clean},
		{nats.Header{"content-type": {"Application/CloudEvents+JSON; charset=UTF-8"}}, clean},
		{nil, "\ufeff" + strings.ReplaceAll(clean, ",", ",\r\n  ") + "\r\n"},
		{nil, event(`"datacontenttype":"application/vnd.acme+json; charset=utf-8","data":` + data)},
		{nil, event(`"data_base64":"` + base64.StdEncoding.EncodeToString([]byte(data)) + `"`)},
		{nil, event(`"subject":null,"time":null,"profile":null,"data_base64":null,"data":` + data)},
		{nil, event(`"time":"2026-01-02T03:04:05.678901-08:00","expirytime":"2999-01-01T00:00:00.5+05:30","data":` + data)},
		{nil, event(`"data":{"cwd":null,"command":"echo ran \u003e\u003e runs; echo '\u00e9+<&>'"}`)},
		{binaryExec(encodedID), data},
		{binaryExec(id, "Content-Type", "application/json; charset=utf-8"), "\ufeff" + data + "\r\n"},
		{binaryExec(`"`+encodedID+`"`, "ce-datacontenttype", "application/vnd.acme+json"), data},
		{nats.Header{"CE-SPECVERSION": {"1.0"}, "Ce-Id": {encodedID}, "Ce-Source": {"me"}, "cE-tYPE": {events.TypeExec}}, data},
	}
}

func formID(n int) string { return fmt.Sprint("é+ ", n) }

func TestEveryFormGivesTheSameResult(t *testing.T) {
	t.Parallel()
	session := shared.Stack(t).NewSession(t)
	count := len(forms(0))

	var clean events.Result
	for n := range count {
		session.SendRaw(forms(n)[n].header, []byte(forms(n)[n].body))
		result := session.OK(formID(n))
		result.DurationMs, result.PID = nil, 0
		if n == 0 {
			clean = result
			require.Equal(t, new("é+<&>\n"), clean.Stdout)
		}
		assert.Equal(t, clean, result, "form %d", n)
	}

	// Under an id that is taken, each form is a duplicate and not id_reused.
	for n, form := range forms(0) {
		session.SendRaw(form.header, []byte(form.body))
		results := session.AwaitResults(formID(0), n+2)
		assert.Equal(t, results[0], results[n+1], "form %d", n)
	}
	assert.Equal(t, strings.Repeat("ran\n", count), session.Run("cat runs"))
}

func TestARefusalNamesTheLimit(t *testing.T) {
	t.Parallel()
	stack := shared.Stack(t)
	session := stack.NewSession(t)
	deep := strings.Repeat("[", 100_000) + strings.Repeat("]", 100_000)
	crowded := binaryExec("1")
	for i := range events.MaxAttributes {
		crowded.Set(fmt.Sprint("ce-x", i), "1")
	}
	for _, c := range []struct {
		message
		limit string
	}{
		{message{nil, strings.TrimSuffix(envelope("1", "exec"), "}") + `,"data":` + deep + "}"}, "limit of 64 levels"},
		{message{binaryExec("1"), deep}, "limit of 64 levels"},
		{message{nil, envelope(strings.Repeat("a", 100_000), "exec")}, "limit of 1024 bytes"},
		{message{crowded, "{}"}, "limit of 64 attributes"},
	} {
		assert.Contains(t, deadLetter(t, stack.Conn, session, c.header, c.body), c.limit)
	}

	const defaultLimit = 512 << 10
	write := func(id string, size int) events.Result {
		session.SendAs(id, &events.FileWrite{Path: "f", Content: events.NewContent([]byte(strings.Repeat("a", size)))}, nil)
		return session.Result(id)
	}
	over := write("over", defaultLimit)
	assert.Equal(t, events.OutcomeRejected, over.Outcome)
	assert.Equal(t, events.ReasonTooLarge, over.Reason)
	assert.Regexp(t, `524288|512 KiB`, over.Message)
	assert.Equal(t, events.OutcomeOK, write("under", defaultLimit-1024).Outcome)
}

func TestActivityAtEveryLimitIsCopiedIntact(t *testing.T) {
	t.Parallel()
	stack := shared.Stack(t)
	session := stack.NewSession(t)
	copies, err := stack.Conn.SubscribeSync(session.OutSubject(events.KindAgent))
	require.NoError(t, err)

	longest := strings.Repeat("a", events.MaxAttributeSize-1)
	for n, c := range []struct{ contentType, data string }{
		{"application/a+json", strings.Repeat("[", events.MaxDepth) + strings.Repeat("]", events.MaxDepth)},
		{"application/json", "not JSON after all"},
		{"text/plain", "line\r\n"},
		{"image/png", "\x89PNG\x00"},
	} {
		header := binaryExec(fmt.Sprint(longest, n), "ce-type", "com.example.ping", "ce-source", "a "+longest[1:], "ce-datacontenttype", c.contentType)
		for len(header) < events.MaxAttributes {
			header.Set(fmt.Sprint("ce-x", len(header)), "1")
		}
		session.SendRaw(header, []byte(c.data))

		msg, err := copies.NextMsg(harness.Patience)
		require.NoError(t, err)
		copied, err := events.Decode(msg.Header, msg.Data)
		require.NoError(t, err)
		assert.Equal(t, c.data, string(copied.Data()))
		assert.Equal(t, header.Get("ce-source"), events.CauseOf(copied).Source)
	}
}
