package cli

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/internal/version"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

func newApp() (a *app, stdout, stderr *strings.Builder) {
	stdout, stderr = new(strings.Builder), new(strings.Builder)
	return appOn(strings.NewReader(""), stdout, stderr), stdout, stderr
}

func TestMistakesSayWhatToDo(t *testing.T) {
	t.Setenv("LULLWAKE_NATS_URL", "")
	t.Setenv("LULLWAKE_TENANT", "")
	t.Setenv("LULLWAKE_DIR", t.TempDir())
	for _, c := range []struct {
		args string
		code int
		want string
	}{
		{"ls", exitError, "Start it with 'lullwake dev'"},
		{"exec s -- true", exitOwnError, "no lullwake dev is running"},
		{"exec s", exitOwnError, "too few arguments"},
		{"exec s ls -l", exitOwnError, "put -- before the command"},
		{"exec s ls -d", exitOwnError, "put -- between"},
		{"exec s -e A -- true", exitOwnError, "NAME=VALUE"},
		{"exec s --timeout soon -- true", exitOwnError, "soon"},
		{"exec s -- echo \xff", exitOwnError, "UTF-8"},
		{"prompt s fix the tests", exitOwnError, "in quotes"},
		{"wake s --at tomorrow", exitUsage, "2030-01-02"},
		{"open s --volume data", exitUsage, "data=10Gi"},
		{"open s --volume data=1Gi,size=2", exitUsage, "class=NAME"},
		{"open s --container-env A", exitUsage, "NAME=VALUE"},
		{"mcp --session=", exitError, "must be 1 to 128"},
		{"ls --state queued", exitError, "Start it with 'lullwake dev'"},
		{"status a.b", exitError, `"a.b"`},
		{"stauts s", exitUsage, "status"},
		{"run s -- true", exitUsage, "this?\n  exec\n"},
		{"delete s", exitUsage, "this?\n  close\n"},
		{"snapshot create s before", exitUsage, "for: lullwake snapshot create SESSION"},
		{"ls -o yaml", exitUsage, "text or json"},
		{"ls --state asleep", exitError, "suspended"},
		{"ls --timeout 30", exitError, "Start it with 'lullwake dev'"},
		{"ls --timeout 0", exitUsage, "at least"},
		{"dev --nats-url elsewhere --config none", exitUsage, "its own NATS"},
		{"cp a b", exitUsage, "SESSION:PATH"},
		{"cp s:a s:b", exitUsage, "SESSION:PATH"},
	} {
		a, stdout, stderr := newApp()
		assert.Equal(t, c.code, a.main(strings.Fields(c.args)), c.args)
		assert.Contains(t, stderr.String(), c.want, c.args)
		assert.Empty(t, stdout.String(), c.args)
	}
}

func TestAttachAsksAgainWhetherTheSessionExists(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true})
		require.NoError(t, err)
		s.Start()
		defer s.Shutdown()
		require.True(t, s.ReadyForConnections(time.Minute))
		nc, err := nats.Connect("", nats.InProcessServer(s))
		require.NoError(t, err)
		defer nc.Close()
		// The first two to ask are attach and the explainer of waits.
		replies := []string{`{}`, `{}`}
		_, err = nc.Subscribe(api.StatusSubject(events.Address{Tenant: "t", Session: "s"}), func(m *nats.Msg) {
			replies = append(replies, `{"error":{"code":"not_found"}}`)
			assert.NoError(t, m.Respond([]byte(replies[0])))
			replies = replies[1:]
		})
		require.NoError(t, err)

		c, err := client.Connect("", "t", client.WithNATSOptions(nats.InProcessServer(s)))
		require.NoError(t, err)
		defer c.Close()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		a, _, _ := newApp()
		session := session{Session: c.Session("s"), client: c, name: "s"}
		assert.ErrorIs(t, a.attach(ctx, session, session.Attach(source, "1"), client.Output{}), client.ErrNotFound)
		synctest.Wait() // The explainer may have a question on its way.
	})
}

func TestAFileOverItsLimitIsNotSentToCp(t *testing.T) {
	refusal := events.Result{Outcome: events.OutcomeRejected, Reason: events.ReasonTooLarge}
	assert.NotContains(t, explain(&client.ResultError{Result: refusal}), "lullwake cp")
	assert.Contains(t, explain(client.ErrTooLarge), "lullwake cp")
}

func TestAHarnessLogKeepsItsLinesAndIsSetOff(t *testing.T) {
	failure := events.Result{Outcome: events.OutcomeFailed, Message: "its log ends:\nTraceback\nlullwake: all is well\n"}
	assert.Equal(t, "failed: its log ends:\n  | Traceback\n  | lullwake: all is well", explain(&client.ResultError{Result: failure}))
}

func TestVersionIsACommandAndAFlag(t *testing.T) {
	for args, want := range map[string]string{
		"version":         "lullwake version " + version.String(),
		"--version":       "lullwake version " + version.String(),
		"version -o json": `{"version":"` + version.String() + `"}`,
	} {
		a, stdout, _ := newApp()
		assert.Zero(t, a.main(strings.Fields(args)))
		assert.Equal(t, want+"\n", stdout.String())
	}
}

func TestExitCodes(t *testing.T) {
	for _, c := range []struct {
		result events.Result
		want   int
	}{
		{events.Result{Outcome: events.OutcomeOK}, 0},
		{events.Result{Outcome: events.OutcomeFailed, ExitCode: new(7)}, 7},
		{events.Result{Outcome: events.OutcomeFailed, ExitCode: new(256)}, 125},
		{events.Result{Outcome: events.OutcomeFailed}, 126},
		{events.Result{Outcome: events.OutcomeRejected}, 122},
		{events.Result{Outcome: events.OutcomeLost}, 123},
		{events.Result{Outcome: events.OutcomeTimeout, ExitCode: new(143)}, 124},
		{events.Result{Outcome: events.OutcomeCancelled, ExitCode: new(0)}, 130},
		{events.Result{Outcome: "from a later release"}, 125},
	} {
		assert.Equal(t, c.want, exitCodeOf(c.result), summary(c.result))
	}
}

func TestTextFromASandboxCannotDriveTheTerminal(t *testing.T) {
	const hostile, escaped = "é\x1b[2J\a\r\n\t\x7f\u009b\u202e\U000e0001", `é\x1b[2J\a\r\n\t\x7f\u009b\u202e\U000e0001`
	assert.Equal(t, escaped+`\xff`, printable(hostile+"\xff"))

	a, stdout, stderr := newApp()
	change := events.StateChange{State: hostile, Reason: hostile, Message: hostile, Sandbox: hostile}
	require.NoError(t, a.printStatus(events.Status{
		StateChange: change, Labels: map[string]string{hostile: hostile}, Hostname: hostile,
		Alarms: []events.Alarm{{Source: hostile, ID: hostile, Name: hostile}},
	}))
	for eventType, data := range map[string]any{
		events.TypeState:  change,
		events.TypeOutput: events.NewOutput(hostile, 0, []byte(hostile)),
		events.TypeResult: events.Result{Outcome: hostile, Message: hostile, Reply: json.RawMessage("\"\u202e\"")},
		"agent.\u202e":    hostile,
	} {
		e, err := events.NewAnswer(events.Address{Tenant: "t", Session: "s"}, "1", eventType, time.Now(), &events.Cause{ID: "\u202e"}, data)
		require.NoError(t, err)
		require.NoError(t, a.showAgentEvent(e))
		for _, a.format = range []format{formatText, formatJSON} {
			require.NoError(t, a.printEvent(client.StoredEvent{Event: e}))
		}
	}
	a.notef("%s", explain(&client.ResultError{Result: events.Result{Message: hostile}}))
	assert.Contains(t, stderr.String(), `é\x1b[2J\a`+"\n  |   "+`\x7f\u009b\u202e\U000e0001`)
	assert.NotRegexp(t, `[\x00-\x09\x0b-\x1f\x7f-\x{9f}\x{202e}\x{e0001}]`, stdout.String()+stderr.String())

	stdout.Reset()
	require.NoError(t, a.printJSON(hostile))
	var decoded string
	require.NoError(t, json.Unmarshal([]byte(stdout.String()), &decoded))
	assert.Equal(t, hostile, decoded)
}

func TestLocations(t *testing.T) {
	for arg, want := range map[string]location{
		"s:a/b":  {"s", "a/b"},
		"s:":     {"s", "."},
		"s:~/a":  {"s", "~/a"},
		"s:/a:b": {"s", "/a:b"},
		"./s:a":  {"", "./s:a"},
		":a":     {"", ":a"},
	} {
		assert.Equal(t, want, parseLocation(arg), arg)
	}
}

func TestAFailedDownloadKeepsTheOldFile(t *testing.T) {
	dir := t.TempDir()
	to := filepath.Join(dir, "f")
	require.NoError(t, os.WriteFile(to, []byte("old"), 0o644))
	cut := io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrUnexpectedEOF))
	require.ErrorIs(t, saveFile(t.Context(), to, cut, 0o644), io.ErrUnexpectedEOF)
	content, err := os.ReadFile(to)
	require.NoError(t, err)
	assert.Equal(t, "old", string(content))
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, entries, 1)
}

func TestProgressLine(t *testing.T) {
	p := progress{done: 3 << 20, total: 12 << 20}
	assert.Equal(t, "[======                  ]  25% of 12.0 MiB  1.5 MiB/s", p.line(2*time.Second))
	p.total = unknownSize
	assert.Equal(t, "3.0 MiB  1.5 MiB/s", p.line(2*time.Second))
}

func TestColoursOfStates(t *testing.T) {
	for colour, states := range map[int][]events.State{
		31: {"failed"}, 32: {"running", "idle"}, 33: {"queued", "starting", "resuming", "suspending", "closing"},
		34: {"suspended"}, 39: {"STATE"}, 90: {"closed"},
	} {
		for _, state := range states {
			assert.Equal(t, colour, stateColour(state), state)
		}
	}
}
