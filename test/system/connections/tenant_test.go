package connections

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// The other tenant's name starts with the first's, which no permission may mistake for it.
const tenant, neighbour = "acme", "acme_2"

// These are the two server configurations of docs/tenants.md.
const (
	oneAccount = `authorization { timeout: 30, users: [
  { user: lullwake, password: p }
  { user: acme, password: p, permissions: { include acme.conf } }
  { user: acme_2, password: p, permissions: { include acme_2.conf } }
] }`
	separateAccounts = `authorization { timeout: 30 }
accounts: {
  LULLWAKE: {
    jetstream: enabled
    users: [{ user: lullwake, password: p }]
    include exports.conf
    imports: [
      { stream: { account: acme, subject: "lullwake.tunnel.acme.*.*.open" } }
      { stream: { account: acme, subject: "lullwake.tunnel.acme.*.*.up" } }
    ]
  }
  acme: {
    users: [{ user: acme, password: p }]
    include acme-account.conf
  }
  acme_2: {
    users: [{ user: acme_2, password: p }]
    include acme_2-account.conf
  }
}`
)

// A tenancy is a site whose NATS is set up from deploy/nats.
type tenancy struct {
	*site
	server *harness.Process
	admin  *nats.Conn
	js     jetstream.JetStream
}

func newTenancy(t *testing.T, config string) *tenancy {
	s := &tenancy{site: newSite(t)}
	ship := func(source, name, target string) {
		text, err := os.ReadFile("../../../deploy/nats/" + source)
		require.NoError(t, err)
		s.Write(target, strings.ReplaceAll(string(text), "TENANT", name))
	}
	for _, name := range []string{tenant, neighbour} {
		ship("tenant.conf", name, name+".conf")
		ship("account.conf", name, name+"-account.conf")
		ship("exports.conf", name, "exports.conf")
	}
	s.server = s.startNATS(config)
	s.set("NATS_URL=" + s.url("lullwake"))
	s.set("SNAPSHOT_URL=file://" + s.Path("snapshots"))
	s.start(temporalUsers...)
	s.admin = s.dial("lullwake")
	var err error
	s.js, err = jetstream.New(s.admin, jetstream.WithDefaultTimeout(harness.Patience))
	require.NoError(t, err)
	for _, name := range []string{tenant, neighbour} {
		s.await("the object store", func() bool {
			_, err := s.js.ObjectStore(s.ctx, events.ObjectBucket(name))
			return err == nil
		})
	}
	return s
}

func (s *tenancy) url(user string) string { return "nats://" + user + ":p@" + s.natsAddress }

func (s *tenancy) dial(user string, options ...nats.Option) *nats.Conn {
	conn, err := nats.Connect(s.url(user), append(options, nats.Timeout(harness.Patience))...)
	require.NoError(s, err)
	s.Cleanup(conn.Close)
	return conn
}

func (s *tenancy) client(name string) *client.Client {
	c, err := client.Connect(s.url(name), name)
	require.NoError(s, err)
	s.Cleanup(c.Close)
	return c
}

func (s *tenancy) await(what string, done func() bool) {
	s.Helper()
	harness.Probe(s, s.admin, events.Address{Tenant: tenant, Session: "any"}).Await(what, done)
}

func (s *tenancy) ok(result client.Result, err error) client.Result {
	s.Helper()
	require.NoError(s, err)
	require.NoError(s, result.Err())
	return result
}

func largeContent() []byte {
	content := make([]byte, 600<<10)
	rand.Read(content)
	return content
}

func TestTheShippedSettingsAllowTheWholeClient(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{"one account": oneAccount, "separate accounts": separateAccounts} {
		t.Run(name, func(t *testing.T) {
			s := newTenancy(t, config)
			c := s.client(tenant)
			session := c.Session(harness.UniqueName())
			s.useWork(c, session)
			s.useFiles(session)
			s.useTunnels(session)
			s.useCLI()

			// The client passes over some refusals, as when it cleans up. The server logs them all.
			assert.NotContains(t, s.server.Log(), "Violation")
			objects, err := s.js.Stream(s.ctx, "OBJ_"+events.ObjectBucket(tenant))
			require.NoError(t, err)
			assert.Positive(t, objects.CachedInfo().State.LastSeq)
			s.await("objects to be deleted after use", func() bool {
				info, err := objects.Info(s.ctx)
				return err == nil && info.State.Msgs == 0
			})
		})
	}
}

func (s *tenancy) useWork(c *client.Client, session *client.Session) {
	watch, err := c.WatchStates(s.ctx)
	require.NoError(s, err)
	defer watch.Close()
	assert.Equal(s, "hi\n", *s.ok(session.Run(s.ctx, "echo hi")).Stdout)
	change, err := watch.Next(s.ctx)
	require.NoError(s, err)
	assert.Equal(s, session.Address().Source(), change.Source())

	var output bytes.Buffer
	s.ok(session.Exec(s.ctx, &events.Exec{Command: events.Command{Line: "seq 100000"}}, &output, io.Discard))
	assert.True(s, strings.HasSuffix(output.String(), "\n100000\n"))
	assert.Equal(s, "heard\n", *s.ok(session.Prompt(s.ctx, "hello")).Stdout)

	work, err := session.Start(s.ctx, &events.Exec{Command: events.Command{Line: "sleep 600"}})
	require.NoError(s, err)
	work.Close()
	work = session.Attach(work.Source(), work.ID())
	unfinished, err := work.Peek(s.ctx, client.Output{})
	require.NoError(s, err)
	assert.Nil(s, unfinished)
	require.NoError(s, work.Cancel(s.ctx))
	result, err := work.Wait(s.ctx)
	require.NoError(s, err)
	assert.Equal(s, events.OutcomeCancelled, result.Outcome)

	after, err := session.LastSequence(s.ctx)
	require.NoError(s, err)
	wake, err := events.New("test", "wake", &events.SessionWake{})
	require.NoError(s, err)
	work, err = session.Send(s.ctx, wake)
	require.NoError(s, err)
	s.ok(work.Stream(s.ctx, client.Output{}))
	for stored, err := range session.Events(s.ctx, client.Query{After: after, Kind: events.KindResult, Follow: true}) {
		require.NoError(s, err)
		if events.CauseOf(stored.Event).ID == "wake" {
			break
		}
	}

	status, err := session.Status(s.ctx)
	require.NoError(s, err)
	var listed []string
	for status, err := range c.List(s.ctx, client.Filter{}) {
		require.NoError(s, err)
		listed = append(listed, status.Session)
	}
	assert.Equal(s, []string{status.Session}, listed)
}

func (s *tenancy) useFiles(session *client.Session) {
	content := largeContent()
	require.NoError(s, session.WriteFile(s.ctx, events.FileWrite{Path: "large"}, bytes.NewReader(content)))
	file, err := session.ReadFile(s.ctx, events.FileRead{Path: "large"})
	require.NoError(s, err)
	read, err := io.ReadAll(file)
	require.NoError(s, err)
	require.NoError(s, file.Close())
	assert.True(s, bytes.Equal(content, read))
}

func (s *tenancy) useTunnels(session *client.Session) {
	// A local sandbox's loopback is this machine's.
	mirror, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(s, err)
	defer mirror.Close()
	go func() {
		if conn, err := mirror.Accept(); err == nil {
			_, _ = io.Copy(conn, conn)
			_ = conn.Close()
		}
	}()
	s.ok(session.Do(s.ctx, &events.SessionSuspend{}))
	conn, err := session.Dial(s.ctx, mirror.Addr().(*net.TCPAddr).Port)
	require.NoError(s, err)
	defer conn.Close()
	defer conn.KeepAwake()()
	_, err = io.WriteString(conn, "there and back")
	require.NoError(s, err)
	require.NoError(s, conn.CloseWrite())
	back, err := io.ReadAll(conn)
	require.NoError(s, err)
	assert.Equal(s, "there and back", string(back))

	options := client.TerminalOptions{Name: "kept", Command: events.Command{Line: `read word; echo "got $word"; exit 3`}}
	terminal, err := session.Terminal(s.ctx, options)
	require.NoError(s, err)
	require.NoError(s, terminal.Detach())
	terminal, err = session.Terminal(s.ctx, options)
	require.NoError(s, err)
	defer terminal.Close()
	terminal.Resize(30, 100)
	_, err = io.WriteString(terminal, "it\n")
	require.NoError(s, err)
	screen, err := io.ReadAll(terminal)
	require.NoError(s, err)
	assert.Contains(s, string(screen), "got it")
	code, _ := terminal.ExitCode()
	assert.Equal(s, 3, code)
}

func (s *tenancy) useCLI() {
	// These either need no server, or are the operator's.
	tried := map[string]bool{"completion": true, "dead": true, "dev": true, "doctor": true, "help": true, "token": true, "version": true}
	asTenant := []string{"NATS_URL=" + s.url(tenant), "TENANT=" + tenant, "SNAPSHOT_URL="}
	run := func(want string, args ...string) string {
		s.Helper()
		tried[args[0]] = true
		output, err := s.command(asTenant, args...).CombinedOutput()
		require.NoError(s, err, "%s: %s", args, output)
		require.Contains(s, string(output), want, args)
		return string(output)
	}
	name, content := harness.UniqueName(), largeContent()
	run("", "open", name)
	run("hi", "exec", name, "--id", "greeting", "--", "echo hi")
	run("hi", "attach", name, "greeting")
	run("heard", "prompt", name, "hello")
	run("", "send", name, s.Write("event.json", `{"specversion":"1.0","source":"lullwake-cli","id":"nap","type":"`+events.TypeExec+`","data":{"command":"sleep 600"}}`))
	run("", "cancel", name, "nap")
	run("", "exec", name, "--background", "--id", "sleeper", "--", "sleep 600")
	run("sleep 600", "ps", name)
	run("echo hi", "history", name)
	run(name, "usage", name)
	run("MEMORY", "metrics", name)
	run("", "kill", name, "sleeper")
	run("42", "code", name, "--language", "bash", "echo $((6*7))")
	tried["watch"] = true
	refusal, _ := s.command(asTenant, "watch", name, "absent").CombinedOutput()
	assert.Contains(s, string(refusal), "not_found")
	run("", "snapshot", "create", name, "--name", "kept")
	run("kept", "snapshot", "ls")
	run("", "rollback", name, "kept")
	run("", "fork", name, name+"-fork")
	run("", "snapshot", "rm", "kept")
	run("", "cp", s.Write("up", string(content)), name+":large")
	run("", "cp", name+":large", s.Path("down"))
	down, err := os.ReadFile(s.Path("down"))
	require.NoError(s, err)
	assert.True(s, bytes.Equal(content, down))
	run("on a terminal", "shell", name, "--", "echo on a terminal")
	run("", "suspend", name)
	run("suspended", "status", name)
	run("", "wake", name)
	run(name, "ls")
	run("greeting", "events", name)
	run("echo hi", "audit", name)
	run("is purged", "purge", name+"-fork")

	tried["mcp"] = true
	model, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(s.ctx,
		&sdk.CommandTransport{Command: s.command(asTenant, "mcp", "--session", name)}, nil)
	require.NoError(s, err)
	answer, err := model.CallTool(s.ctx, &sdk.CallToolParams{Name: "bash", Arguments: map[string]any{"command": "echo by a model"}})
	require.NoError(s, err)
	assert.Contains(s, fmt.Sprint(answer.Content[0]), "by a model")
	require.NoError(s, model.Close())
	run("", "close", name)

	_, verbs, _ := strings.Cut(run("", "help"), "Commands:")
	for _, verb := range regexp.MustCompile(`(?m)^  ([a-z]+)  `).FindAllStringSubmatch(verbs, -1) {
		assert.True(s, tried[verb[1]], "this test lacks lullwake %s", verb[1])
	}
}
