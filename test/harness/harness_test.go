package harness_test

import (
	"encoding/json"
	"errors"
	"net/url"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

var shared = harness.Share()

func TestMain(m *testing.M) { harness.Main(m) }

func TestProbeReadsExactOutput(t *testing.T) {
	t.Parallel()
	session := shared.Stack(t).NewSession(t)
	id := session.Exec(`printf '\377\000a'; printf b >&2`)
	session.OK(id)
	assert.Equal(t, []byte{0xff, 0, 'a'}, session.Output(id, events.Stdout))
	assert.Equal(t, []byte("b"), session.Output(id, events.Stderr))
}

func TestStacksOnTheSameServersSeeNothingOfEachOther(t *testing.T) {
	t.Parallel()
	first, second := shared.Stack(t), harness.Start(t)
	require.Equal(t, first.Conn.ConnectedAddr(), second.Conn.ConnectedAddr())
	require.Equal(t, first.TemporalAddress, second.TemporalAddress)

	name := harness.UniqueName()
	first.Session(t, name).Run("touch first")
	assert.Empty(t, second.Session(t, name).Answers())
	assert.Empty(t, second.Session(t, name).Run("ls"))
}

func TestRefusedCredentialsEndAService(t *testing.T) {
	t.Parallel()
	server, err := url.Parse(shared.Stack(t).NATSURL)
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), harness.Binary(t, "lullwake-ingest"))
	cmd.Env = append(harness.Environ(), "LULLWAKE_NATS_URL=nats://test:hunter2@"+server.Host)
	output, err := cmd.CombinedOutput()
	exit, ok := errors.AsType[*exec.ExitError](err)
	require.True(t, ok, "%v", err)
	assert.Equal(t, 1, exit.ExitCode())
	assert.Contains(t, string(output), "refused the credentials")
	assert.NotContains(t, string(output), "hunter2")
}

func TestServicesWaitForTheirServersAndStopCleanly(t *testing.T) {
	t.Parallel()
	stack := harness.Start(t, harness.OwnNATS(), harness.OwnTemporal(), harness.Without(harness.Worker))
	session := stack.NewSession(t)
	awaitLog := func(p *harness.Process, text string) {
		require.Eventually(t, func() bool { return strings.Contains(p.Log(), text) }, harness.Patience, 20*time.Millisecond, text)
	}
	stack.NATS.Stop()
	stack.Temporal.Kill()
	stack.Worker.Launch()
	awaitLog(stack.Worker, "waiting for NATS")
	stack.NATS.Start()
	awaitLog(stack.Worker, "waiting for Temporal")
	stack.Worker.Stop()
	stack.Worker.Launch()
	stack.Temporal.Start()
	stack.Worker.AwaitReady()

	stack.Worker.Freeze()
	id := session.Exec("echo hi")
	stack.Worker.Thaw()
	assert.Equal(t, "hi\n", *session.OK(id).Stdout)

	server, err := url.Parse(stack.NATSURL)
	require.NoError(t, err)
	password, _ := server.User.Password()
	for _, p := range []*harness.Process{stack.Ingest, stack.Worker, stack.Watcher} {
		p.Stop()
		assert.NotContains(t, p.Log(), password)
		for line := range strings.Lines(p.Log()) {
			assert.True(t, json.Valid([]byte(line)), "a log line is not JSON: %s", line)
		}
	}
}

func TestCrashesAreFoundInLogs(t *testing.T) {
	for _, log := range []string{
		"{}\n==================\nWARNING: DATA RACE\nRead at 0x1",
		"{}\npanic: runtime error",
		"fatal error: concurrent map writes",
		`{"level":"error","message":"Workflow panic"}`,
		`{"level":"error","message":"Activity panic."}`,
	} {
		assert.Error(t, harness.Crash("worker", log), log)
	}
	assert.NoError(t, harness.Crash("worker", `{"message":"no panic: all is well"}`))
}
