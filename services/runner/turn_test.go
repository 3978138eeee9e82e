package runner_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/policy"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

// standIn is the process of a harness whose server is in the test.
const standIn = `printf %s "$K_SINK" > sink; echo listening on $PORT; echo $$ >> pids; exec sleep 1000`

// agent is a sandbox with an HTTP harness, whose requests the test answers.
type agent struct {
	*sandbox
	requests chan *exchange
}

type exchange struct {
	*http.Request
	body   string
	answer chan http.HandlerFunc
}

func newAgent(t *testing.T) *agent {
	t.Parallel()
	a := &agent{sandbox: newSandbox(t), requests: make(chan *exchange, 10)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		x := &exchange{Request: r, body: string(body), answer: make(chan http.HandlerFunc, 1)}
		a.requests <- x
		select {
		case answer := <-x.answer:
			answer(w, r)
		case <-t.Context().Done():
		}
	}))
	t.Cleanup(server.Close)
	a.setup.Harness = &wire.Harness{
		Kind: wire.HarnessHTTP, Argv: shell(standIn).Argv, Path: "/turns?v=1",
		Port: server.Listener.Addr().(*net.TCPAddr).Port, ReadyTimeout: patience,
	}
	a.serve()
	a.attach()
	a.pids(1)
	return a
}

func (a *agent) request(method string) *exchange {
	a.t.Helper()
	select {
	case x := <-a.requests:
		require.Equal(a.t, method+" /turns?v=1", x.Method+" "+x.RequestURI)
		return x
	case <-time.After(patience):
		a.t.Fatal("no request came")
		return nil
	}
}

func (x *exchange) respond(status int, body string) {
	x.answer <- func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func (x *exchange) hangUp() {
	x.answer <- func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
}

func turn(id string) wire.Work {
	return wire.Work{Key: newKey(), Turn: &wire.Turn{Event: []byte(structured(id, events.TypePrompt, `,"data":"hi"`))}}
}

// deliver starts a turn, and waits until the harness has it.
func (a *agent) deliver(id string) (key string, x *exchange) {
	return a.begin(turn(id)), a.request(http.MethodPost)
}

func (a *agent) done(id, more string) string {
	return post(a.read("sink"), structured("done", events.TypeTurnDone, fmt.Sprintf(`,"causationid":%q%s`, id, more)))
}

func TestAnAnswerEndsATurn(t *testing.T) {
	a := newAgent(t)
	for _, c := range []struct {
		status                        int
		body, outcome, reason, result string
	}{
		{200, ` {"a":[1]}` + "\n", wire.OK, "", `{"a":[1]}`},
		{200, "plain \"text\"\xff", wire.OK, "", `"plain \"text\"\ufffd"`},
		{200, "", wire.OK, "", ""},
		{204, "", wire.OK, "", ""},
		{200, strings.Repeat("x", wire.MaxReply+1), wire.Failed, "too_large", ""},
		{500, "out of ideas", wire.Failed, "harness_error", ""},
		{307, "moved", wire.Failed, "harness_error", ""},
	} {
		key, x := a.deliver("ask")
		require.Equal(t, events.ContentType, x.Header.Get("Content-Type"))
		require.Equal(t, string(turn("ask").Turn.Event), x.body)
		x.respond(c.status, c.body)
		r := a.wait(key).requireEnd(t, c.outcome, c.reason)
		if c.result == "" {
			require.Empty(t, r.Reply)
		} else {
			require.JSONEq(t, c.result, string(r.Reply))
		}
		if c.reason == "harness_error" {
			require.Regexp(t, fmt.Sprintf("%d .*: %s", c.status, c.body), r.Message)
		}
	}
	require.Empty(t, a.requests)
	a.pids(1)
}

func TestTurnDoneEndsAnAcceptedTurn(t *testing.T) {
	a := newAgent(t)
	first, x := a.deliver("first")
	x.respond(http.StatusAccepted, "not a reply")
	require.Equal(t, "202", post(a.read("sink"), structured("1", "org.example.only", "")))
	second, x := a.deliver("second")
	require.Equal(t, "202", post(a.read("sink"), structured("2", "org.example.unsure", "")))
	require.Equal(t, "202", post(a.read("sink"), structured("3", "org.example.named", `,"causationid":"second"`)))
	a.events(3)
	require.Equal(t, []string{first, "", second}, []string{a.emitted[0].Key, a.emitted[1].Key, a.emitted[2].Key})
	require.False(t, a.quiesce())

	// It may come before the 202.
	require.Equal(t, "202", a.done("second", `,"data":{"n":2}`))
	x.respond(http.StatusAccepted, "")
	require.JSONEq(t, `{"n":2}`, string(a.wait(second).requireEnd(t, wire.OK, "").Reply))
	require.Regexp(t, "^409 ", a.done("second", ""))
	require.Regexp(t, "^409 ", a.done("first", `,"causationsource":"another"`))
	require.Regexp(t, "^413 .*goes on", a.done("first", `,"data":"`+strings.Repeat("x", wire.MaxReply)+`"`))

	require.Equal(t, "202", a.done("first", `,"data":"kept"`))
	a.restart(syscall.SIGKILL)
	require.Equal(t, `"kept"`, string(a.wait(first).requireEnd(t, wire.OK, "").Reply))
}

func TestATurnIsDeliveredOnce(t *testing.T) {
	a := newAgent(t)
	w := turn("ask")
	a.begin(w)
	x := a.request(http.MethodPost)
	a.attach()
	a.begin(w)
	x.hangUp()
	a.wait(w.Key).requireEnd(t, wire.Lost, "no_answer")

	key, _ := a.deliver("cut off")
	a.restart(syscall.SIGKILL)
	a.wait(key).requireEnd(t, wire.Lost, "sandbox_died")
	key, x = a.deliver("stopped")
	x.respond(http.StatusAccepted, "")
	a.restart(syscall.SIGTERM)
	a.wait(key).requireEnd(t, wire.Lost, "sandbox_stopped")
	require.Empty(t, a.requests)
}

func TestAHarnessThatDiesLosesItsTurnsAndIsStartedAgain(t *testing.T) {
	a := newAgent(t)
	accepted, x := a.deliver("accepted")
	x.respond(http.StatusAccepted, "")
	unanswered, x := a.deliver("unanswered")
	require.NoError(t, syscall.Kill(a.pids(1)[0], syscall.SIGKILL))
	require.Regexp(t, `(?s)listening on \d+.*exited with code 137`, a.wait(accepted).requireEnd(t, wire.Lost, "harness_died").Message)
	x.hangUp()
	a.wait(unanswered).requireEnd(t, wire.Lost, "harness_died")

	key, x := a.deliver("next")
	x.respond(http.StatusNoContent, "")
	a.wait(key).requireEnd(t, wire.OK, "")
	require.True(t, alive(a.pids(2)[1]))
}

func TestAHarnessThatStopsATurnIsLeftRunning(t *testing.T) {
	a := newAgent(t)
	key, x := a.deliver("ask")
	require.NoError(t, a.Cancel(t.Context(), key))
	stop := a.request(http.MethodDelete)
	e, err := events.Decode(nil, []byte(stop.body))
	require.NoError(t, err)
	require.Equal(t, &events.Cancel{ID: "ask", Source: "test"}, events.Parse(e).Request)
	stop.respond(http.StatusNoContent, "")
	x.respond(http.StatusOK, "stopped")
	require.Empty(t, a.wait(key).requireEnd(t, wire.Cancelled, "").Reply)
	require.True(t, alive(a.pids(1)[0]))
}

func TestAHarnessThatWillNotStopIsRestartedAfterItsOtherTurns(t *testing.T) {
	a := newAgent(t)
	harness := a.pids(1)
	stubborn, _ := a.deliver("stubborn")
	other, x := a.deliver("other")
	require.NoError(t, a.Cancel(t.Context(), stubborn))
	a.request(http.MethodDelete).respond(http.StatusMethodNotAllowed, "")
	a.sh("true")
	require.True(t, alive(harness[0]))
	x.respond(http.StatusNoContent, "")
	a.wait(other).requireEnd(t, wire.OK, "")
	a.wait(stubborn).requireEnd(t, wire.Cancelled, "")
	requireDead(t, harness)
	a.pids(2)
}

func TestANewEnvRestartsTheHarnessBetweenTurns(t *testing.T) {
	a := newAgent(t)
	key, x := a.deliver("ask")
	a.setup.Env = map[string]string{"MODEL": "large"}
	a.attach()
	next := a.begin(turn("next"))
	a.sh("true")
	require.True(t, alive(a.pids(1)[0]))
	require.Empty(t, a.requests)
	x.respond(http.StatusNoContent, "")
	a.wait(key).requireEnd(t, wire.OK, "")
	a.request(http.MethodPost).respond(http.StatusNoContent, "")
	a.wait(next).requireEnd(t, wire.OK, "")
	requireDead(t, a.pids(2)[:1])
}

func TestATurnWithNoHarnessToTakeIt(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.flags = []string{"--abandon-after", "1h"} // The harness then gets a port that nothing has.
	s.serve()
	s.attach()
	requireFailure(t, "no_harness", s.Start(t.Context(), turn("ask")))

	s.setup.Harness = &wire.Harness{Kind: wire.HarnessHTTP, Port: 4096, Path: "/", ReadyTimeout: 100 * time.Millisecond}
	s.attach()
	err := s.Start(t.Context(), turn("ask"))
	requireFailure(t, "no_harness", err)
	require.ErrorContains(t, err, "LULLWAKE_HARNESS")

	s.setup.Harness.Argv = []string{"no-such-agent"}
	s.attach()
	s.awaitFile("../journal/logs/harness.log")
	require.Contains(t, s.wait(s.begin(turn("ask"))).requireEnd(t, wire.Failed, "harness_not_ready").Message, `"no-such-agent": command not found`)
}

func TestTheTemplatesHarnessIsKeptAndToldThePolicy(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.flags = []string{"--abandon-after", "1h", "--harness", "echo $PORT > port; " + standIn}
	s.serve()
	harness := s.pids(1)[0]
	listener, err := net.Listen("tcp4", "127.0.0.1:"+strings.TrimSpace(s.read("port")))
	require.NoError(t, err)
	defer listener.Close()
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, r.Header.Get("Lullwake-Policy"))
		}))
	}()

	s.setup = wire.Setup{
		Env: map[string]string{"A": "b"}, Policy: policy.Policy{Terminals: policy.Rule{Off: true}},
		Harness: &wire.Harness{Kind: wire.HarnessHTTP, Port: 4096, Path: "/", ReadyTimeout: patience},
	}
	s.attach()
	require.JSONEq(t, `{"terminals":{"off":true}}`, string(s.wait(s.begin(turn("ask"))).requireEnd(t, wire.OK, "").Reply))
	require.True(t, alive(s.pids(1)[0]))

	s.setup = wire.Setup{}
	s.attach()
	eventually(t, "a session with no harness has it stopped", func() bool { return !alive(harness) })
}

func TestServersAreKeptRunningAndTheirLogsBounded(t *testing.T) {
	const noisy = `head -c 5000000 /dev/zero; echo $WHO; sleep 1000 & echo $! >> pids; echo $$ >> pids; wait`
	s := attachedWith(t, wire.Setup{Env: map[string]string{"WHO": "me"}, Servers: []wire.Server{{Name: "web", Argv: shell(noisy).Argv}}})
	first := s.pids(2)
	require.NoError(t, syscall.Kill(first[1], syscall.SIGKILL))
	second := s.pids(4)[2:]
	requireDead(t, first)

	s.sh(`until [ "$(tail -c 3 "$LULLWAKE_LOGS/server-web.log")" = me ]; do sleep 0.01; done`)
	size, err := strconv.Atoi(strings.TrimSpace(s.sh(`cat "$LULLWAKE_LOGS"/* | wc -c`)))
	require.NoError(t, err)
	assert.LessOrEqual(t, size, 2<<20)
	require.True(t, s.quiesce(), "a server does not keep the session awake")

	s.setup.Servers = nil
	s.attach()
	eventually(t, "the server is stopped", func() bool { return !alive(second[0]) && !alive(second[1]) })
}
