package gateway

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// The default profile's agent answers each turn with the event that it was given.
const profileFile = `
tenants:
  default: {profiles: [default, reviewer, reopening]}
  listed: {profiles: default}
  victim: {profiles: default}
  rival: {profiles: portless}
  small: {profiles: small}
  e2b: {profiles: [default, offline, public]}
  cramped: {profiles: default, quota: {awake: 1}}
  ruled: {profiles: [default, allowing, denying, terse]}
profiles:
  default: {harness: {kind: command, command: cat}}
  reviewer: {harness: {kind: command, command: cat}}
  reopening: {harness: {kind: command, command: cat}, reopen: true}
  portless: {harness: {kind: command, command: cat}, tools: {ports: deny}}
  small: {maxFileSize: 1Ki, tools: {write: {deny: locked}}}
  offline: {offline: true, ephemeral: true}
  public: {publicPorts: true}
  allowing: {tools: {exec: {allow: [echo, printf]}}}
  denying: {tools: {exec: {deny: [touch, bash]}}}
  terse: {maxOutput: 1Ki}
issuers:
  login: {issuer: login, audience: lullwake, algorithms: EdDSA, keyFile: login.pem, tenants: [default, victim, rival]}
hooks:
  github:
    signature: github
    secretEnv: HOOK_SECRET
    rules:
      - {event: issue_comment, when: {sender.type: Bot}, action: ignore}
      - {event: issue_comment, action: turn, session: "pr-{repository.id}-{issue.number}", profile: reviewer}
      - {event: pull_request, when: {action: closed}, action: close, session: "pr-{repository.id}-{number}"}
      - {event: push, action: turn, session: "branch-{ref}"}
  standard:
    signature: standard
    secretFile: [old.secret, new.secret]
    rules: {event: ticket.*, action: turn, session: "ticket-{data.id}"}
  victim: {tenant: victim, signature: github, secretEnv: HOOK_SECRET, rules: {action: turn, session: "{name}"}}
  rival: {tenant: rival, signature: github, secretEnv: RIVAL_SECRET, rules: {action: turn, session: "{name}"}}
`

// Every test's bad credentials come from one address.
var shared = harness.Share(harness.WithConfig(profileFile), harness.WithGateway(), harness.WithFlags(harness.Gateway, "--failure-rate=10000"))

var hookSecret, rivalSecret = rand.Text(), rand.Text()

func TestMain(m *testing.M) {
	if err := cmp.Or(os.Setenv("HOOK_SECRET", hookSecret), os.Setenv("RIVAL_SECRET", rivalSecret)); err != nil {
		panic(err)
	}
	harness.Main(m)
}

// caller makes requests with one token.
type caller struct {
	t           *testing.T
	stack       *harness.Stack
	base, token string
}

// calling makes t parallel, and returns a caller with the default tenant's token.
func calling(t *testing.T) caller {
	t.Parallel()
	return callerOf(t, shared.Stack(t))
}

func callerOf(t *testing.T, stack *harness.Stack) caller {
	return caller{t, stack, stack.HTTPURL, stack.Token}
}

// callingReplica is calling with a gateway that is the test's own.
func callingReplica(t *testing.T, flags ...string) (c caller, replica *harness.Process) {
	c = callerOf(t, shared.Stack(t))
	// A stack takes one new process at a time.
	replica, c.base = c.stack.AddGateway(flags...)
	t.Parallel()
	return c, replica
}

func (c caller) with(token string) caller { c.token = token; return c }

func (c caller) as(tenant string) caller { return c.with(harness.TokenFor(tenant)) }

func (c caller) probe(tenant, session string) *harness.Session {
	return harness.Probe(c.t, c.stack.Conn, events.Address{Tenant: tenant, Session: session})
}

// newSession returns a session that is not open yet, and its path.
func (c caller) newSession() (*harness.Session, string) {
	s := c.stack.NewSession(c.t)
	return s, pathOf(s.Session)
}

func pathOf(session string) string { return "/v1/sessions/" + session }

var direct = &http.Client{
	Transport:     &http.Transport{},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// request takes headers as names and values in turn.
func (c caller) request(method, path string, body io.Reader, headers ...string) *http.Request {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), harness.Patience)
	c.t.Cleanup(cancel)
	r, err := http.NewRequestWithContext(ctx, method, c.base+path, body)
	require.NoError(c.t, err)
	if c.token != "" {
		r.Header.Set("Authorization", "Bearer "+c.token)
	}
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	r.Host = r.Header.Get("Host")
	return r
}

func (c caller) send(r *http.Request) reply {
	c.t.Helper()
	response, err := direct.Do(r)
	require.NoError(c.t, err)
	defer response.Body.Close()
	return c.read(r, response)
}

func (c caller) read(r *http.Request, response *http.Response) reply {
	c.t.Helper()
	body, err := io.ReadAll(response.Body)
	require.NoError(c.t, err)
	got := reply{c.t, response.StatusCode, response.Header, string(body)}
	holdAgainstOpenAPI(c.t, r, got)
	return got
}

func (c caller) do(method, path, body string, headers ...string) reply {
	c.t.Helper()
	return c.send(c.request(method, path, strings.NewReader(body), headers...))
}

func (c caller) get(path string, headers ...string) reply {
	c.t.Helper()
	return c.do(http.MethodGet, path, "", headers...)
}

func (c caller) post(path, body string, headers ...string) reply {
	c.t.Helper()
	return c.do(http.MethodPost, path, body, headers...)
}

// postEvent sends a structured event of one of Lullwake's types.
func (c caller) postEvent(path, id, shortType, data string) reply {
	c.t.Helper()
	return c.post(path, structured(id, shortType, data), "Content-Type", events.ContentType)
}

func structured(id, shortType, data string) string {
	return fmt.Sprintf(`{"specversion":"1.0","id":%q,"source":"web","type":"dev.lullwake.%s","data":%s}`, id, shortType, data)
}

func command(line string) string { return fmt.Sprintf(`{"command":%q}`, line) }

// patiently is the query of a request that waits for its result.
const patiently = "?wait=80s"

// narrowed returns a caller for one session.
func (c caller) narrowed(session string) caller {
	c.t.Helper()
	return c.with(c.post("/v1/tokens", fmt.Sprintf(`{"session":%q}`, session)).is(http.StatusOK).field("token"))
}

// visit makes a request to a sandbox's own origin, whose name need not resolve.
func (c caller) visit(address string, headers ...string) reply {
	c.t.Helper()
	u, err := url.Parse(address)
	require.NoError(c.t, err)
	return c.with("").get(u.RequestURI(), append(headers, "Host", u.Host)...)
}

type reply struct {
	t      *testing.T
	status int
	header http.Header
	body   string
}

func (r reply) is(status int) reply {
	r.t.Helper()
	require.Equal(r.t, status, r.status, "%.500s", r.body)
	return r
}

func (r reply) into(v any) {
	r.t.Helper()
	require.NoError(r.t, json.NewDecoder(bytes.NewBufferString(r.body)).Decode(v), "%.500s", r.body)
}

func (r reply) field(name string) string {
	r.t.Helper()
	var fields map[string]any
	r.into(&fields)
	text, _ := fields[name].(string)
	return text
}

// problem requires a problem whose detail has cause in it.
func (r reply) problem(status int, code, cause string) reply {
	r.t.Helper()
	r.is(status)
	require.Equal(r.t, "application/problem+json", r.header.Get("Content-Type"))
	var p struct {
		Status              int
		Title, Code, Detail string
	}
	r.into(&p)
	assert.Equal(r.t, status, p.Status)
	assert.Equal(r.t, http.StatusText(status), p.Title)
	assert.Equal(r.t, code, p.Code, p.Detail)
	assert.Contains(r.t, p.Detail, cause)
	return r
}

func (r reply) result() (result events.Result) {
	r.t.Helper()
	e, err := events.Decode(r.is(http.StatusOK).header, []byte(r.body))
	require.NoError(r.t, err)
	require.NoError(r.t, e.DataAs(&result))
	return result
}

func stdout(result events.Result) string {
	if result.Stdout == nil {
		return ""
	}
	return *result.Stdout
}

// asleep suspends a session, and returns a check that nothing has happened to it since.
func asleep(t *testing.T, s *harness.Session) (undisturbed func()) {
	s.OK(s.Send(&events.SessionSuspend{}))
	s.AwaitState(events.StateSuspended)
	before := len(s.States())
	return func() {
		t.Helper()
		// Whatever was sent earlier is dealt with before this is.
		s.OK(s.Send(&events.SessionSuspend{}))
		assert.Len(t, s.States(), before, "the session was woken")
	}
}
