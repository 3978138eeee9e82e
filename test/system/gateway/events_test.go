package gateway

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
)

func binary(id, eventType, contentType string) []string {
	return []string{"ce-specversion", "1.0", "ce-id", id, "ce-source", "web", "ce-type", eventType, "Content-Type", contentType}
}

func TestEventsInEitherMode(t *testing.T) {
	c := calling(t)
	s, path := c.newSession()
	path += "/events"

	stored := c.postEvent(path, "1", "exec", command("echo one")).is(http.StatusAccepted)
	assert.JSONEq(t, fmt.Sprintf(`{"session":%q,"source":"web","id":"1","url":%q}`, s.Session, stored.field("url")), stored.body)
	assert.Equal(t, "one\n", stdout(s.OK("1")))
	assert.Equal(t, "one\n", stdout(c.get(stored.field("url")).data()))

	const trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	answer := c.post(path+patiently, command("echo two; exit 3"),
		append(binary("a%20b", events.TypeExec, "application/json"), "ce-correlationid", "job-7", "traceparent", trace)...)
	assert.Equal(t, "two\n", stdout(answer.result()))
	assert.Equal(t, events.OutcomeFailed, answer.result().Outcome)
	assert.Equal(t, []string{"a b", "job-7", trace}, []string{answer.field("causationid"), answer.field("correlationid"), answer.field("traceparent")})

	// Bytes of a foreign type reach the agent as they were.
	const bytes = "\x00\xff\r\n"
	turn := c.post(path+patiently, bytes, binary("3", "com.example.blob", "application/octet-stream")...).result()
	assert.Contains(t, stdout(turn), `"data_base64":"`+base64.StdEncoding.EncodeToString([]byte(bytes))+`"`)

	// This is the type that curl -d gives.
	const form = "application/x-www-form-urlencoded"
	assert.Equal(t, "four\n", stdout(c.post(path+patiently, structured("4", "exec", command("echo four")), "Content-Type", form).result()))
}

func TestWaitThatRunsOutIsTakenUpAgain(t *testing.T) {
	c := calling(t)
	s, path := c.newSession()
	gated := command("echo x >> runs; until [ -e go ]; do sleep 0.05; done; echo done")
	gated = strings.Replace(gated, "{", `{"background":true,`, 1)
	c.postEvent(path+"/events?wait=100ms", "1", "exec", gated).is(http.StatusAccepted)
	s.Run("touch go")
	for range 2 {
		assert.Equal(t, "done\n", stdout(c.postEvent(path+"/events"+patiently, "1", "exec", gated).result()))
	}
	assert.Equal(t, "x\n", s.Run("cat runs"))
	assert.Equal(t, events.ReasonIDReused, c.postEvent(path+"/events"+patiently, "1", "exec", command("true")).result().Reason)
}

func TestBadEvents(t *testing.T) {
	c := calling(t)
	_, session := c.newSession()
	path, good := session+"/events", structured("1", "exec", command("true"))

	c.post(path, "{").problem(http.StatusBadRequest, "invalid_event", "JSON")
	c.postEvent(path, "", "exec", "{}").problem(http.StatusBadRequest, "invalid_event", `"id"`)
	c.post(path, "{}", "ce-specversion", "1.0", "ce-id", "1", "ce-source", "web").problem(http.StatusBadRequest, "invalid_event", "type")
	c.post(path, "["+good+"]", "Content-Type", "application/cloudevents-batch+json").problem(http.StatusUnsupportedMediaType, "unsupported", "batch")
	c.post(path, good, "Content-Encoding", "gzip").problem(http.StatusUnsupportedMediaType, "unsupported", "gzip")
	for _, wait := range []string{"", "soon", "-1s", "2h"} {
		c.post(path+"?wait="+wait, good).problem(http.StatusBadRequest, "bad_request", "wait must be")
	}
	for _, name := range []string{"a.b", "*", ">", "a%20b", "a%2Fb", "%C3%A9", strings.Repeat("a", 129)} {
		c.post(pathOf(name)+"/events", good).problem(http.StatusBadRequest, "bad_request", "session")
	}

	// The session judges the data, as it does over NATS.
	refusal := c.postEvent(path+patiently, "2", "exec", `{"comand":"true"}`).result()
	require.Equal(t, events.ReasonInvalidEvent, refusal.Reason)
	assert.Contains(t, refusal.Message, `"command"`)
	c.get(session).problem(http.StatusNotFound, "no_session", "no such session")
}
