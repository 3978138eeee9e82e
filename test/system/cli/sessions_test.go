package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/dev/connection"
	"github.com/lullwake/lullwake/pkg/events"
)

func (u *user) status() events.Status {
	u.Helper()
	return decode[events.Status](u, u.command("status", u.name, "-o", "json").ok())
}

func TestAMistypedNameOpensNoSession(t *testing.T) {
	u := newUser(t)
	runs := []*run{u.cp("S:f", ".").start()}
	for _, command := range []string{"status", "events", "suspend", "close"} {
		runs = append(runs, u.command(command, u.name).start())
	}
	assert.Contains(t, u.command("attach", u.name, "1").fails(125), "lullwake ls")
	for _, r := range runs {
		assert.Contains(t, r.fails(1), "lullwake ls")
	}
	assert.Empty(t, u.probe.Answers())
}

func TestLifecycleCommands(t *testing.T) {
	u := newUser(t)
	u.command("open", u.name, "--idle-timeout", "1h", "--max-lifetime", "2d", "-e", "WHO=me", "-l", "test="+u.name).ok()
	assert.Equal(t, "me\n", u.sh("touch kept; echo $WHO"))
	opened := u.status()
	assert.EqualValues(t, time.Hour, opened.IdleTimeout)
	assert.EqualValues(t, 48*time.Hour, opened.MaxLifetime)

	u.command("suspend", u.name).ok()
	assert.Regexp(t, `(?s)State: +suspended.*Awake: +\w+ of \w+\n`, u.command("status", u.name).ok())
	assert.Regexp(t, `^SESSION .*\n`+u.name+` +suspended .*\n$`, u.command("ls", "-l", "test="+u.name).ok())
	assert.Equal(t, "[]\n", u.command("ls", "-l", "test="+u.name, "--state", "idle,running", "-o", "json").ok())
	assert.Contains(t, u.command("events", u.name).ok(), `stdout "me\n"`)
	assert.Contains(t, u.command("__complete", "exec", u.name[:20]).ok(), u.name+"\tsuspended\n")
	assert.Equal(t, events.StateSuspended, u.status().State, "reading wakes nothing")

	u.command("wake", u.name).ok()
	assert.Equal(t, "kept\n", u.sh("ls"))
	assert.Greater(t, u.status().Epoch, opened.Epoch)

	blocker := u.exec("--", "echo up; sleep 600").start().awaitStdout("up")
	u.command("close", u.name, "--force").ok()
	blocker.exits(130)
	assert.Equal(t, events.StateClosed, u.status().State)
	u.command("close", u.name).ok()
	assert.Contains(t, u.exec("--", "true").fails(122), "lullwake open")
	u.command("open", u.name).ok()
	assert.Empty(t, u.sh("ls"))
}

func TestStatusAndListSayWhenASessionCloses(t *testing.T) {
	u := newUser(t)
	listed := func() string { return u.command("ls", "-l", "test="+u.name).ok() }
	u.command("open", u.name, "-l", "test="+u.name).ok()
	assert.Regexp(t, `FOR +CLOSES .*\n\S+ +\w+ +\w+ +- `, listed())
	assert.NotContains(t, u.command("status", u.name).ok(), "Closes:")

	u.command("open", u.name, "--max-asleep", "10h30m").ok()
	assert.Contains(t, listed(), " after 10h30m asleep ")
	u.command("suspend", u.name).ok()
	assert.Contains(t, listed(), " in 10h ")
	assert.Regexp(t, `Closes: +in 10h, at \d{4}-`, u.command("status", u.name).ok())
}

func TestAStopSaysWhatItWaitsFor(t *testing.T) {
	u := newUser(t)
	server := u.probe.Send(&events.Exec{Command: events.Command{Line: "echo up; sleep 600 # \x1b[2J"}, Background: true})
	u.probe.AwaitOutput(server, "up")
	said := `a suspend, and all that came after it, waits for "echo up; sleep 600 # \x1b[2J" (id ` + server + `  source test)`
	suspend := u.command("suspend", u.name).start().awaitStderr(said)
	assert.Contains(t, u.command("status", u.name).ok(), said)

	u.command("cancel", u.name, server, "--source", "test").ok()
	suspend.exits(0)
	assert.Nil(t, u.status().WaitingFor)
}

func TestEventsFollowResumeAndEscape(t *testing.T) {
	u := newUser(t)
	u.sh(`printf 'first\033[2J\302\233'`)
	following := u.command("events", u.name, "--follow").start().awaitStdout(`first\x1b[2J\u009b`)
	u.sh("echo second")
	following.awaitStdout("second").interrupt().exits(130)

	lines := strings.Split(u.command("events", u.name, "--kind", "output", "-o", "json").ok(), "\n")
	require.Len(t, lines, 3)
	assert.Contains(t, lines[0], `first\u001b[2J\u009b`)
	e, err := events.Decode(nil, []byte(lines[0]))
	require.NoError(t, err)
	after := fmt.Sprint(e.Extensions()["streamsequence"])
	assert.Equal(t, lines[1]+"\n", u.command("events", u.name, "--kind", "output", "-o", "json", "--after", after).ok())
	assert.Equal(t, lines[1]+"\n", u.command("events", u.name, "--kind", "output", "-o", "json", "--last", "1").ok())

	// Nothing shows when it has begun to listen, so commands run until it hears one.
	fresh := u.command("events", u.name, "--new").start()
	u.probe.Await("a new event", func() bool {
		u.probe.Run("echo third")
		return strings.Contains(fresh.stdout.String(), "third")
	})
	assert.NotContains(t, fresh.interrupt().exits(130).stdout.String(), "second")
}

func TestSendChecksEverythingFirstAndCanWait(t *testing.T) {
	u := newUser(t)
	line := func(command string) string {
		return fmt.Sprintf(`{"type":"dev.lullwake.exec","data":{"command":%q}}`+"\r\n", command)
	}
	send := func(text string, flags ...string) *run {
		return u.command(append([]string{"send", u.name}, flags...)...).with(strings.NewReader(text))
	}
	assert.Regexp(t, `line 2: .*comand.*nothing was sent`, send(line("echo 0 >> f")+`{"type":"dev.lullwake.exec","data":{"comand":"x"}}`).fails(1))
	assert.Regexp(t, `line 2: .*too large.*nothing was sent`, send(line("echo 0 >> f")+`{"type":"big","data":"`+strings.Repeat("x", 9<<20)+`"}`).fails(1))

	require.NoError(t, os.WriteFile(filepath.Join(u.dir, "events.jsonl"), []byte("\ufeff"+line("echo 1 >> f")+line("echo 2 >> f")), 0o600))
	assert.Len(t, strings.Fields(u.command("send", u.name, "events.jsonl").ok()), 2)

	results := strings.Split(send(line("false")+line("cat f"), "--wait", "-o", "json").exits(1).stdout.String(), "\n")
	require.Len(t, results, 3)
	assert.Equal(t, events.OutcomeFailed, decode[events.Result](t, results[0]).Outcome)
	assert.Equal(t, "1\n2\n", *decode[events.Result](t, results[1]).Stdout)
}

func TestFlagsWinOverTheEnvironmentAndThatOverTheDefault(t *testing.T) {
	u := newUser(t)
	home, empty := filepath.Join(u.dir, ".lullwake"), t.TempDir()
	require.NoError(t, os.Mkdir(home, 0o700))
	require.NoError(t, connection.Write(home, connection.Info{NATSURL: u.stack.NATSURL}))
	withEnv := func(r *run, env ...string) *run {
		r.Env = append(append(r.Env, "LULLWAKE_NATS_URL="), env...)
		return r
	}
	withEnv(u.command("ls")).ok()
	assert.Contains(t, withEnv(u.command("ls"), "LULLWAKE_DIR="+empty).fails(1), "no lullwake dev is running in "+empty)
	withEnv(u.command("ls"), "LULLWAKE_DIR="+empty, "LULLWAKE_NATS_URL="+u.stack.NATSURL).ok()
	withEnv(u.command("ls", "--dir", home), "LULLWAKE_DIR="+empty).ok()
	withEnv(u.command("ls", "--nats-url", u.stack.NATSURL), "LULLWAKE_DIR="+empty).ok()
	u.command("ls", "--dir", empty).exits(1)

	assert.Contains(t, withEnv(u.command("wake", u.name), "LULLWAKE_TENANT=nobody").fails(1), "unknown_tenant")
	withEnv(u.command("wake", u.name, "--tenant", "default"), "LULLWAKE_TENANT=nobody").ok()
	assert.Regexp(t, `^lullwake version \S+\n$`, u.command("--version").ok())
}
