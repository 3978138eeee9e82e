package gateway

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
)

const key = "Idempotency-Key"

func (r reply) data() (result events.Result) {
	r.t.Helper()
	r.is(http.StatusOK).into(&result)
	return result
}

// streamWork makes a request for work's events.
func (c caller) streamWork(method, path, body string, headers ...string) *stream {
	c.t.Helper()
	s, refusal := c.tryStreamOf(c.request(method, path, strings.NewReader(body), append(headers, "Accept", "text/event-stream")...))
	require.NotNil(c.t, s, refusal.body)
	return s
}

// printed joins what streams have read, and holds it to have no gap or overlap.
func printed(t *testing.T, streams ...*stream) (output map[events.Stream]string, last events.Result) {
	t.Helper()
	output = map[events.Stream]string{}
	for _, s := range streams {
		for _, e := range s.read {
			require.Empty(t, last.Outcome, "an event came after the result")
			var chunk events.Output
			switch e.Type() {
			case events.TypeResult:
				require.NoError(t, e.DataAs(&last))
			case events.TypeOutput:
				require.NoError(t, e.DataAs(&chunk))
				require.EqualValues(t, len(output[chunk.Stream]), chunk.Offset)
				output[chunk.Stream] += string(chunk.Bytes())
			}
		}
	}
	return output, last
}

func TestOneCallRunsACommandOnce(t *testing.T) {
	c := calling(t)
	s, path := c.newSession()
	count := command("echo x >> runs; cat runs; exit 3")

	first := c.post(path+"/exec?profile=reviewer", count, key, "a/b c")
	assert.Equal(t, "a/b c", first.header.Get("Lullwake-Id"))
	assert.Equal(t, []any{events.OutcomeFailed, 3, "x\n"}, []any{first.data().Outcome, *first.data().ExitCode, stdout(first.data())})
	assert.Equal(t, "reviewer", c.get(path).field("profile"))
	assert.Equal(t, first.body, c.post(path+"/exec", count, key, "a/b c").body)
	assert.Equal(t, first.body, c.get(path+"/work/a%2Fb%20c").body)
	assert.Equal(t, first.body, c.get(path+"/work/a%2Fb%20c?wait=0").body)
	assert.Equal(t, "x\nx\n", stdout(c.post(path+"/exec", count).data()))

	// A receipt leads to the answer to its own request, not to that of the first with its id.
	assert.Equal(t, events.ReasonIDReused, c.post(path+"/exec", command("true"), key, "a/b c").data().Reason)
	receipt := c.post(path+"/exec?wait=0", command("false"), key, "a/b c").is(http.StatusAccepted)
	assert.Equal(t, events.ReasonIDReused, c.get(receipt.field("url")).data().Reason)

	receipt = c.post(path+"/exec?wait=10ms", command("sleep 600")).is(http.StatusAccepted)
	c.get(receipt.field("url") + "&wait=0").is(http.StatusAccepted)
	c.post(path+"/exec?wait=0", command("true"), key, "queued").is(http.StatusAccepted)
	c.get(path + "/work/queued?wait=0").is(http.StatusAccepted)
	c.get(path+"/work/queud").problem(http.StatusNotFound, "not_found", "queud")
	c.get(path+"/work/queued?source=other").problem(http.StatusNotFound, "not_found", "other")
	assert.Equal(t, events.OutcomeOK, c.post(path+"/cancel", fmt.Sprintf(`{"id":%q}`, receipt.field("id"))).data().Outcome)
	assert.Equal(t, events.OutcomeCancelled, c.get(receipt.field("url")).data().Outcome)

	assert.Equal(t, events.OutcomeOK, c.post(path+"/session.close", "").data().Outcome)
	s.AwaitState(events.StateClosed)
	assert.Equal(t, events.ReasonSessionClosed, c.get(c.post(path+"/exec?wait=0", count).field("url")).data().Reason)
}

func TestAResultIsGivenThoughWhatItDisplayedHasExpired(t *testing.T) {
	c := calling(t)
	s, path := c.newSession()
	receipt := c.post(path+"/exec?wait=0", command("sleep 600")).is(http.StatusAccepted)
	address := receipt.field("url")
	require.Len(t, c.post(path+"/process.list", fmt.Sprintf(`{"id":%q}`, receipt.field("id"))).data().Processes, 1)
	// Only a kernel displays anything, so the test plays the worker.
	cause := events.Cause{ID: receipt.field("id"), Source: receipt.field("source")}
	parsed, err := url.Parse(address)
	require.NoError(t, err)
	_, cause.Digest, _ = strings.Cut(parsed.Query().Get("attempt"), "-")
	expired := events.Result{Outcome: events.OutcomeOK}
	expired.ResultsObject = &events.Object{Name: s.Session + "/gone", Size: 1, SHA256: strings.Repeat("0", 64)}
	e, err := events.NewAnswer(s.Address, "expired", events.TypeResult, time.Now(), &cause, expired)
	require.NoError(t, err)
	body, err := events.Encode(e)
	require.NoError(t, err)
	require.NoError(t, s.Publish(&nats.Msg{Subject: s.OutSubject(events.KindResult), Data: body}))

	for _, wait := range []string{"", "&wait=0", "&wait=30s"} {
		assert.Equal(t, expired.ResultsObject, c.get(address+wait).data().ResultsObject, wait)
	}
}

func TestBadRequestsForWorkAreNeverStored(t *testing.T) {
	c := calling(t)
	s, path := c.newSession()
	for body, cause := range map[string]string{"": "command", "echo hi": "JSON", `{"comand":"ls"}`: "comand", `["ls"]`: "object"} {
		c.post(path+"/exec", body).problem(http.StatusBadRequest, "invalid_event", cause)
	}
	for _, bad := range []string{"", "..", "é", strings.Repeat("a", 257)} {
		c.post(path+"/exec", command("true"), key, bad).problem(http.StatusBadRequest, "bad_request", key)
		c.do(http.MethodPut, path+"/files/f", "", key, bad).problem(http.StatusBadRequest, "bad_request", key)
	}
	c.post(path+"/exec?profile=a.b", command("true")).problem(http.StatusBadRequest, "invalid_event", "profile")
	c.post(path+"/exec", command("true"), "Accept", "text/event-stream", "Last-Event-ID", "7").problem(http.StatusBadRequest, "bad_request", "Last-Event-ID")
	c.post(path+"/file.lists", "").problem(http.StatusNotFound, "no_route", `nearest is "dev.lullwake.file.list"`)
	c.get(path+"/work/1?attempt=x").problem(http.StatusBadRequest, "bad_request", "attempt")
	c.get(path+"/work/1").problem(http.StatusNotFound, "no_session", s.Session)

	stolen := `{"command":"cat","stdinObject":{"name":"other/1","size":1,"sha256":"` + strings.Repeat("0", 64) + `"}}`
	c.narrowed(s.Session).post(path+"/exec", stolen).problem(http.StatusForbidden, "forbidden", "objects")
	c.get(path).problem(http.StatusNotFound, "no_session", s.Session)
}

func TestAGatewayKilledInMidCommandLosesAndRepeatsNothing(t *testing.T) {
	c, replica := callingReplica(t)
	other := callerOf(t, c.stack)
	s, path := c.newSession()
	body := fmt.Sprintf(`{"background":true,"command":%q}`,
		`echo ran >> runs; printf 'one\377\n' >&2; echo before; until [ -e go ]; do sleep 0.02; done; seq 50000; echo two >&2`)

	first := c.streamWork(http.MethodPost, path+"/exec", body, key, "1")
	first.until("before")
	replica.Kill()
	s.Run("touch go")
	second := other.streamWork(http.MethodPost, path+"/exec", body, key, "1", "Last-Event-ID", first.lastID)
	second.rest()

	output, result := printed(t, first, second)
	assert.Equal(t, events.OutcomeOK, result.Outcome)
	assert.Equal(t, "one\xff\ntwo\n", output[events.Stderr])
	assert.Equal(t, 50001, strings.Count(output[events.Stdout], "\n"))
	assert.EqualValues(t, result.StdoutBytes, len(output[events.Stdout]))
	assert.Equal(t, "ran\n", s.Run("cat runs"))

	// Whoever comes later gets it all, and whoever had the result gets only that again.
	late := other.streamWork(http.MethodGet, path+"/work/1", "")
	late.rest()
	again, _ := printed(t, late)
	assert.True(t, again[events.Stdout] == output[events.Stdout])
	assert.Len(t, other.streamWork(http.MethodGet, path+"/work/1", "", "Last-Event-ID", late.lastID).rest(), 1)
}

func TestStoppingTellsWhoeverWaitsForACommandToAskAgain(t *testing.T) {
	c, replica := callingReplica(t)
	s, path := c.newSession()
	body := command("echo started; sleep 600")
	waiting := c.begin(http.MethodPost, path+"/exec", len(body))
	waiting.say(body)
	c.stream(path + "/events").until("started")
	replica.Stop()
	id := waiting.reply().problem(http.StatusServiceUnavailable, "unavailable", "stopping").header.Get("Lullwake-Id")
	s.OK(s.Send(&events.Cancel{Source: "lullwake-gateway", ID: id}))
}

func TestAnyWorkStreams(t *testing.T) {
	c := calling(t)
	_, path := c.newSession()
	for route, body := range map[string]string{"/prompt": `"hello"`, "/events": structured("1", "prompt", `"hello"`)} {
		turn := c.streamWork(http.MethodPost, path+route, body, "Content-Type", events.ContentType)
		turn.rest()
		output, result := printed(t, turn)
		assert.Equal(t, events.OutcomeOK, result.Outcome, route)
		assert.Contains(t, output[events.Stdout], "hello", route)
	}
}

func TestAFileRequestUnderOneKeyHappensOnce(t *testing.T) {
	c := calling(t)
	s, path := c.newSession()
	for name, content := range map[string]string{"small": "once\n", "large": noise(300 << 10)} {
		file := path + "/files/" + name
		for range 2 {
			c.do(http.MethodPut, file+"?append", content, key, name).is(http.StatusNoContent)
		}
		c.do(http.MethodPut, file+"?append", content+"!", key, name).problem(http.StatusConflict, "id_reused", "new id")
		assert.True(t, c.get(file).body == content, name)

		c.do(http.MethodDelete, file, "", key, "remove "+name).is(http.StatusNoContent)
		s.Run("echo new > " + name)
		c.do(http.MethodDelete, file, "", key, "remove "+name).is(http.StatusNoContent)
		assert.Equal(t, "new\n", c.get(file).body)
	}
}

func TestAPathInTheQueryIsTakenAsItIs(t *testing.T) {
	c := calling(t)
	s, path := c.newSession()
	c.put(path+"/files/?path=dir/other", "").is(http.StatusNoContent)
	c.put(path+"/files/?path=dir//../a%3F", "here").is(http.StatusNoContent)
	assert.Equal(t, "here", s.Run("cat 'a?'"))
	c.get(path+"/files/?path=dir/").problem(http.StatusConflict, "is_directory", "dir")
	c.get(path+"/files/a?path=b").problem(http.StatusBadRequest, "bad_request", "not both")
}
