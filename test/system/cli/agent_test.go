package cli_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
)

// hire opens the session with a harness that runs script, which gets the turn's event as input.
func (u *user) hire(script string) {
	u.Helper()
	u.probe.OK(u.probe.Send(&events.SessionOpen{Profile: "agent"}))
	require.NoError(u, u.session.WriteFile(u.ctx, events.FileWrite{Path: "agent.sh"}, strings.NewReader(script)))
}

func (u *user) prompt(args ...string) *run {
	return u.command(append([]string{"prompt", u.name}, args...)...)
}

func TestPrompt(t *testing.T) {
	u := newUser(t)
	u.hire(`"$LULLWAKE_RUNNER" emit result "$(printf 'one\033[2J')"
"$LULLWAKE_RUNNER" emit com.example.step '{"n":2}'
cat; exit 3`)
	const emitted = `result  one\x1b[2J` + "\n" + `com.example.step  {"n":2}` + "\n"
	data := func(r *run) any { return decode[map[string]any](t, r.exits(3).stdout.String())["data"] }

	first := u.prompt("--id", "first", `say "é"`)
	assert.Equal(t, `say "é"`, data(first))
	assert.Equal(t, emitted, first.stderr.String())
	again := u.command("attach", u.name, "first").exits(3)
	assert.Equal(t, first.stdout.String(), again.stdout.String())
	assert.Equal(t, emitted, again.stderr.String())
	assert.Regexp(t, `agent +result  one\\x1b\[2J\n.* agent +com.example.step  \{"n":2\}\n$`, u.command("events", u.name, "--kind", "agent").ok())

	piped := u.prompt("--json", "--quiet").with(strings.NewReader(`{"pr": 42}`))
	assert.Equal(t, map[string]any{"pr": 42.0}, data(piped))
	assert.Empty(t, piped.stderr.String())

	u.hire(`"$LULLWAKE_RUNNER" emit com.example.thinking; sleep 600`)
	u.prompt("--id", "endless", "think").start().awaitStderr("com.example.thinking").interrupt().exits(130)
	assert.Equal(t, events.OutcomeCancelled, u.probe.Result("endless").Outcome)
}

func TestPromptWithNoHarness(t *testing.T) {
	assert.Regexp(t, `no_harness.*\n.*lullwake exec`, newUser(t).prompt("hello").fails(122))
}

func TestAlarms(t *testing.T) {
	u := newUser(t)
	u.hire(`cat`)
	id := strings.TrimSpace(u.command("wake", u.name, "--at", "2999-01-02T03:04:05Z", "--name", "far").ok())
	assert.Regexp(t, `Alarm: +2999-01-0\S+  far  id `+regexp.QuoteMeta(id)+`\n`, u.command("status", u.name).ok())
	assert.Contains(t, u.command("cancel", u.name, id).ok(), "is cancelled")
	assert.Empty(t, u.status().Alarms)

	u.command("wake", u.name, "--after", "10ms", "--prompt", "rise and shine").ok()
	u.command("events", u.name, "--follow", "--last", "100").start().awaitStdout("rise and shine").interrupt().exits(130)
}
