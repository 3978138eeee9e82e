package telemetry

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// requireLine waits for a line with at least these fields.
func requireLine(t *testing.T, p *harness.Process, want line) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		assert.True(c, slices.ContainsFunc(logOf(c, p), func(l line) bool {
			for name, value := range want {
				if l[name] != value {
					return false
				}
			}
			return true
		}), "no line has %v", want)
	})
}

func TestLinesNameTenantSessionAndTrace(t *testing.T) {
	t.Parallel()
	stack, p := shared.Stack(t), newProducer()
	session := stack.NewSession(t)
	post(t, stack, session, p, `{"command":"true"}`)

	for process, lines := range map[*harness.Process][]line{
		stack.Gateway: {{"service": "gateway", "message": "request", "trace_id": p.trace}},
		stack.Worker: {
			{"service": "worker", "message": "session state", "state": "starting", "trace_id": p.trace},
			{"message": "result", "outcome": "ok", "trace_id": p.trace},
			{"library": "temporal", "message": "ExecuteActivity"},
		},
	} {
		for _, want := range lines {
			want["tenant"], want["session"] = session.Tenant, session.Session
			requireLine(t, process, want)
		}
	}
	// An awake session's task goes on, and each result still has the trace of its own event.
	next := newProducer()
	next.run(session, "true")
	requireLine(t, stack.Worker, line{"message": "result", "id": next.span, "trace_id": next.trace})
}

func TestLogsAndSpansHoldNoCommandsOrSecrets(t *testing.T) {
	t.Parallel()
	stack, secret := shared.Stack(t), "secret"+strings.ToLower(rand.Text())
	session := stack.NewSession(t)
	session.OK(session.Send(&events.SessionOpen{Env: map[string]string{"KEY": secret}}))
	for _, request := range []events.Request{
		&events.Exec{Command: events.Command{Line: "cat; echo $KEY >&2; exit 1 # " + secret}, Stdin: secret, Env: map[string]string{"MORE": secret}},
		&events.Exec{Command: events.Command{Argv: []string{"/no/such/" + secret}}},
		&events.Exec{Command: events.Command{Line: "true"}, Cwd: secret},
		&events.FileWrite{Path: secret, Content: events.NewContent([]byte(secret))},
		&events.FileEdit{Path: secret, Old: "not " + secret, New: secret},
		&events.FileRead{Path: "../" + secret},
	} {
		session.Result(session.Send(request))
	}
	// An awake session's worker may get to it before ingest does.
	unread := stack.NewSession(t)
	for _, s := range []*harness.Session{session, unread} {
		s.SendRaw(nil, []byte(`{"specversion":"`+secret+`"}`))
	}
	session.SendRaw(nil, fmt.Appendf(nil, `{"specversion":"1.0","id":"bad","source":"test","type":%q,"data":{%q:1}}`, events.TypeExec, secret))
	assert.Equal(t, events.OutcomeRejected, session.Result("bad").Outcome)
	post(t, stack, session, newProducer(), `{"command":"echo `+secret+`"}`)
	post(t, stack, session, newProducer(), `{"`+secret+`":true}`)
	post(t, stack, session, newProducer(), `{"command":"true","timeout":"`+secret+`"}`)
	last := newProducer()
	last.run(session, "true")
	received.child(t, last, "execute")
	requireLine(t, stack.Ingest, line{"message": "dead letter", "tenant": unread.Tenant, "session": unread.Session})

	natsURL, err := url.Parse(stack.NATSURL)
	require.NoError(t, err)
	password, _ := natsURL.User.Password()
	for _, hidden := range []string{secret, password, stack.Token, receiverKey} {
		for _, p := range []*harness.Process{stack.Ingest, stack.Worker, stack.Watcher, stack.Gateway} {
			for _, l := range logOf(t, p) {
				assert.NotContains(t, fmt.Sprint(l), hidden)
			}
		}
		assert.Empty(t, received.matching(func(s span) bool { return strings.Contains(fmt.Sprint(s.Span, s.attributes), hidden) }))
	}
}

// post sends an exec event through the gateway, and waits for whatever its answer is.
func post(t *testing.T, stack *harness.Stack, session *harness.Session, p producer, data string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost,
		stack.HTTPURL+"/v1/sessions/"+session.Session+"/events?wait=60s", strings.NewReader(data))
	require.NoError(t, err)
	for name, value := range map[string]string{
		"Authorization": "Bearer " + stack.Token, "Content-Type": "application/json", "Traceparent": p.extensions()["traceparent"],
		"Ce-Specversion": "1.0", "Ce-Id": p.span, "Ce-Source": harness.Source, "Ce-Type": events.TypeExec,
	} {
		request.Header.Set(name, value)
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
}
