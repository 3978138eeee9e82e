package cli_test

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

func (u *user) pour(to *os.File, text string) {
	_, err := to.WriteString(text)
	require.NoError(u, err)
}

func TestExecStreamsItsInput(t *testing.T) {
	u := newUser(t)
	pipe, holder := u.pipe()
	assert.Equal(t, "hi\n", u.exec("--timeout", "1m", "--", "echo hi").with(pipe).ok())

	cat := u.exec("--", "cat").with(pipe).start()
	u.pour(holder, "one\n")
	cat.awaitStdout("one\n")
	u.pour(holder, "two")
	require.NoError(t, holder.Close())
	assert.Equal(t, "one\ntwo", cat.ok())
	assert.Empty(t, cat.stderr.String())

	endless := u.exec("--", "head -c 5 | wc -c").with(noise(1 << 40))
	assert.Equal(t, "5", strings.TrimSpace(endless.ok()))
}

func TestAPipelineWithinOneSessionDoesNotWaitForItself(t *testing.T) {
	u := newUser(t)
	from, to := u.pipe()
	reader := u.exec("--", "echo reading; tr a-z A-Z").with(from).start().awaitStdout("reading")
	writer := u.exec("--", "echo hi")
	writer.Stdout = to
	writer.ok()
	require.NoError(t, to.Close())
	assert.Equal(t, "reading\nHI\n", reader.ok())
}

func TestARepeatGoesOnWithInputThatWasCutOff(t *testing.T) {
	u := newUser(t)
	pipe, holder := u.pipe()
	u.pour(holder, "one\n")
	first := u.exec("--id", "cat", "--", "cat").with(pipe).start().awaitStdout("one\n")
	require.NoError(t, first.Process.Kill())
	first.exits(-1)
	for range 2 {
		assert.Equal(t, "one\ntwo\n", u.exec("--id", "cat", "--", "cat").with(strings.NewReader("one\ntwo\n")).ok())
	}
}

func TestInputDoesNotReachAnotherCommandWithItsID(t *testing.T) {
	u := newUser(t)
	start := func(line string) *client.Work {
		e, err := events.New("me", "same", &events.Exec{Command: events.Command{Line: line}, StdinOpen: true})
		require.NoError(t, err)
		work, err := u.session.Send(u.ctx, e)
		require.NoError(t, err)
		t.Cleanup(work.Close)
		return work
	}
	first, second := start("cat"), start("wc")
	assert.ErrorContains(t, second.Feed(u.ctx, strings.NewReader("stray")), events.ReasonIDReused)
	require.NoError(t, first.Feed(u.ctx, strings.NewReader("own")))
	result, err := first.Wait(u.ctx)
	require.NoError(t, err)
	assert.Equal(t, "own", *result.Stdout)
}

// late starts a run whose input is written only once an id has had its nth result.
func (u *user) late(r *run, id string, n int, text string) *run {
	pipe, holder := u.pipe()
	r.with(pipe).start()
	u.probe.AwaitResults(id, n)
	u.pour(holder, text)
	require.NoError(u, holder.Close())
	return r
}

func TestHowSoonInputComesChangesNoAnswer(t *testing.T) {
	u := newUser(t)
	u.command("open", u.name, "--profile", "guarded").ok()
	assert.Equal(t, "hi\n", u.exec("--id", "whole", "--whole-stdin", "--", "cat").with(strings.NewReader("hi\n")).ok())
	assert.Equal(t, "hi\n", u.late(u.exec("--id", "whole", "--", "cat"), "whole", 2, "hi\n").ok())
	assert.Equal(t, "hi\n", u.late(u.exec("--id", "script", "--", "sh"), "script", 1, "echo hi").ok())

	pipe, _ := u.pipe()
	assert.Contains(t, u.exec("--", "touch f").with(pipe).fails(122), `denied by "touch"`)
	assert.Contains(t, u.exec("-t", "--", "cat").fails(122), "terminal")
}

func TestInputIsCutToWhatTheProfileTakes(t *testing.T) {
	u := newUser(t)
	u.command("open", u.name, "--profile", "cramped").ok()
	work, err := u.session.Start(u.ctx, &events.Exec{Command: events.Command{Line: "cat"}, StdinOpen: true})
	require.NoError(t, err)
	broken := io.MultiReader(noise(10), iotest.ErrReader(io.ErrNoProgress))
	require.ErrorIs(t, work.Feed(u.ctx, broken), io.ErrNoProgress)
	require.NoError(t, work.Feed(u.ctx, noise(300<<10)))
	var echoed strings.Builder
	_, err = work.Stream(u.ctx, client.Output{Stdout: &echoed})
	require.NoError(t, err)
	assert.Equal(t, checksum(t, noise(300<<10)), checksum(t, strings.NewReader(echoed.String())))
	assert.ErrorIs(t, work.Signal(u.ctx, "TERM"), client.ErrEnded)
}

func TestInputThatBreaksOffIsNotTakenForWhole(t *testing.T) {
	u := newUser(t)
	folder, err := os.Open(u.dir)
	require.NoError(t, err)
	defer folder.Close()
	assert.Contains(t, u.exec("--", "cat && touch whole").with(folder).fails(125), "is a directory")

	pipe, holder := u.pipe()
	u.pour(holder, "part")
	interrupted := u.exec("--", "cat && touch whole").with(pipe).start().awaitStdout("part").interrupt().awaitStderr("cancelling")
	require.NoError(t, holder.Close())
	interrupted.exits(130)
	assert.Empty(t, u.sh("ls -A"))
}

func TestExecOnATerminal(t *testing.T) {
	u := newUser(t)
	s := u.seated(u.exec("-t", "--", "sh", "-i"))
	s.press("echo $TERM $(stty size)\n", "vt100 30 100")
	s.resize(41, 121)
	s.press(`until [ "$(stty size)" = "41 121" ]; do sleep 0.05; done; echo re''sized`+"\r", "resized")
	s.press("sh -c 'echo asl''eep; exec sleep 600'\r", "asleep")
	s.press("\x03", "^C")
	s.press("echo status $?; exit 7\r", "status 130")
	s.leaves(7)

	assert.Contains(t, u.exec("-t", "--", "test -t 1 && tr a-z A-Z").with(strings.NewReader("no newline")).ok(), "NO NEWLINE")
}

func TestPsAndKill(t *testing.T) {
	u := newUser(t)
	trapping := u.exec("--id", "job", "--", "trap 'echo hup' HUP; echo $$ > log; echo ready; while :; do sleep 600 & wait; done # \x1b[31m").start().awaitStdout("ready")
	other := u.probe.Send(&events.Exec{Command: events.Command{Line: "echo ready; sleep 600"}, Queue: new(false)})
	u.probe.AwaitOutput(other, "ready")

	pid := strings.TrimSpace(u.exec("--no-queue", "--", "cat log").ok())
	assert.Equal(t, pid+"\n", u.command("cp", "--no-queue", u.name+":log", "-").ok())
	assert.Regexp(t, `^PID +ID +KIND +FOR +COMMAND\n`+pid+` +job +command +\S+ +trap .*\\x1b\[31m\n`, u.command("ps", u.name).ok())
	listed := decode[[]events.Process](t, u.command("ps", u.name, "-o", "json").ok())
	require.Len(t, listed, 2)
	assert.Equal(t, pid, fmt.Sprint(listed[0].PID))

	assert.Equal(t, "job is sent SIGHUP\n", u.command("kill", u.name, pid, "-s", "hup").ok())
	trapping.awaitStdout("hup")
	u.command("kill", u.name, other).ok()
	assert.Equal(t, "SIGTERM", u.probe.Result(other).Signal)
	u.command("kill", u.name, "job", "-s", "KILL").ok()
	trapping.exits(137)

	assert.Contains(t, u.command("kill", u.name, "job").fails(1), "has ended")
	assert.Contains(t, u.command("kill", u.name, "nobody").fails(1), "not_found")
	assert.Contains(t, u.command("kill", u.name, "job", "-s", "9").fails(2), "must be one of")
	assert.Equal(t, "[]\n", u.command("ps", u.name, "-o", "json").ok())
}

func TestMCPInput(t *testing.T) {
	m := newUser(t).modelOverHTTP()
	id := m.ok("bash", arguments{"command": "echo asking; read name; echo hello $name; cat", "interactive": true}).fields["id"].(string)
	assert.Contains(t, m.fails("input", arguments{"id": id, "text": "lost\n", "signal": "NINE"}), "must be one of")
	m.probe.AwaitOutput(id, "asking")
	assert.Contains(t, m.ok("processes", nil).text, id)
	assert.Subset(t, m.ok("input", arguments{"id": id, "text": "you\nbye", "close": true, "wait": 50}).fields, arguments{"outcome": "ok", "stdout": "asking\nhello you\nbye"})
	assert.Contains(t, m.fails("input", arguments{"id": id, "text": "late"}), "has ended")

	id = m.ok("bash", arguments{"command": "test -t 0 && echo $TERM; sleep 600", "tty": true}).fields["id"].(string)
	m.probe.AwaitOutput(id, "dumb")
	assert.Contains(t, m.ok("input", arguments{"id": id, "signal": "int", "wait": 50}).text, "SIGINT")
}

func TestMCPOpensNoSessionForACommandThatWasNeverSent(t *testing.T) {
	m := newUser(t).modelOverHTTP()
	assert.Contains(t, m.fails("input", arguments{"id": "unsent", "text": "x"}), "no such session")
	assert.Contains(t, m.fails("cancel", arguments{"id": "unsent"}), "no such session")
}
