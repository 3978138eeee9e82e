package cli_test

import (
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

func TestExecPassesArgumentsStreamsAndExitCodes(t *testing.T) {
	u := newUser(t)
	assert.Equal(t, "[a b][][$HOME;*][--]", u.exec("--", "printf", "[%s]", "a b", "", "$HOME;*", "--").ok())

	failed := u.exec("--", "echo out; echo err >&2; exit 7").exits(7)
	assert.Equal(t, "out\n", failed.stdout.String())
	assert.Equal(t, "err\n", failed.stderr.String())

	u.sh("mkdir sub")
	assert.Equal(t, "sub a,b=\"c\"\n", u.exec("--cwd", "sub", "-e", `A=a,b="c"`, "--", `echo "${PWD##*/}" "$A"`).ok())
	assert.Contains(t, u.exec("--", "no-such-program", "x").fails(127), "no-such-program")
	assert.Contains(t, u.exec("--timeout", "200ms", "--", "sleep", "600").fails(124), "timeout")
	assert.Contains(t, u.exec("--", "kill -9 $$").fails(137), "KILL")

	result := decode[events.Result](t, u.exec("-o", "json", "--", "echo hi; exit 3").exits(3).stdout.String())
	assert.Equal(t, "hi\n", *result.Stdout)
	assert.Equal(t, 3, *result.ExitCode)
}

func TestSplitCharacter(t *testing.T) {
	u := newUser(t)
	ascii := `head -c 8191 /dev/zero | tr '\0' a; `
	assert.Equal(t, strings.Repeat("a", 8191)+"€", u.sh(ascii+`printf '€'`))
	assert.Equal(t, strings.Repeat("a", 8191)+"€", u.sh(ascii+`printf '\342'; sleep 0.3; printf '\202\254'`))
	assert.Equal(t, "\xff\x00", u.sh(`printf '\377\000'`))
}

func TestExecPassesInputOfAnySize(t *testing.T) {
	u := newUser(t)
	for _, size := range []int64{0, 10, 128 << 10, 128<<10 + 1, 3 << 20, 9 << 20} {
		echoed := u.exec("--", "cat", "-").with(noise(size)).exits(0)
		assert.Equal(t, checksum(t, noise(size)), checksum(t, strings.NewReader(echoed.stdout.String())), "%d bytes", size)
		assert.Empty(t, echoed.stderr.String())
	}
	for range 2 {
		assert.Equal(t, "1048576", strings.TrimSpace(u.exec("--id", "count", "--whole-stdin", "--", "wc -c").with(noise(1<<20)).ok()))
	}
	assert.Contains(t, u.exec("--id", "count", "--", "wc -c").with(noise(1<<20+1)).fails(122), "id_reused")
	assert.Empty(t, u.sh("ls -A"), "input leaves no file behind")
}

func TestThePolicysVerdictIsTheSameForInputOfAnySize(t *testing.T) {
	u := newUser(t)
	u.command("open", u.name, "--profile", "guarded").ok()
	for _, size := range []int64{128 << 10, 128<<10 + 1} {
		assert.Contains(t, u.exec("--", "touch", "marker").with(noise(size)).fails(122), `denied by "touch"`)
		assert.Equal(t, fmt.Sprint(size), strings.TrimSpace(u.exec("--", "wc", "-c").with(noise(size)).ok()))
	}
	assert.Empty(t, u.sh("ls -A"))
}

func TestTheTimeoutBoundsTheWaitForInput(t *testing.T) {
	u := newUser(t)
	for _, size := range []int64{0, 1 << 20} {
		pipe, holder := u.pipe()
		go func() { _, _ = io.Copy(holder, noise(size)) }()
		said := u.exec("--timeout", "300ms", "--whole-stdin", "--", "touch ran").with(pipe).fails(124)
		assert.Contains(t, said, "standard input")
		assert.Contains(t, said, "-n")
	}
	assert.Empty(t, u.sh("ls -A"))
}

func TestExecSaysThatItWaitsForAnOpenPipe(t *testing.T) {
	u := newUser(t)
	pipe, holder := u.pipe()
	assert.Equal(t, "hi\n", u.exec("-n", "--", "echo hi").with(pipe).ok())

	waiting := u.exec("--whole-stdin", "--", "cat").with(pipe).start().awaitStderr("pass -n")
	_, err := holder.WriteString("late")
	require.NoError(t, err)
	require.NoError(t, holder.Close())
	assert.Equal(t, "late", waiting.ok())
}

func TestOnlyACommandThatIsWaitedForTakesTheProfilesTimeout(t *testing.T) {
	u := newUser(t)
	u.exec("--profile", "brief", "--background", "--id", "server", "--", "until [ -e stop ]; do sleep 0.05; done").ok()
	pipe, _ := u.pipe()
	assert.Contains(t, u.exec("--", "cat").with(pipe).fails(124), "timeout")
	u.exec("--timeout", "0", "--", "touch stop").ok()
	u.command("attach", u.name, "server").ok()
}

func TestAnIDRunsOnceAcrossRuns(t *testing.T) {
	u := newUser(t)
	for range 3 {
		assert.Equal(t, "x\n", u.exec("--id", "once", "--", "echo x >> f; cat f; exit 4").exits(4).stdout.String())
	}
	assert.Contains(t, u.exec("--id", "once", "--", "true").fails(122), "Use a new id")
	assert.Equal(t, "x\n", u.command("attach", u.name, "once").exits(4).stdout.String())
}

func TestTruncationIsSaid(t *testing.T) {
	u := newUser(t)
	cut := u.exec("--profile", "terse", "--", "cat").with(noise(1 << 20)).exits(0)
	assert.Equal(t, checksum(t, noise(1000)), checksum(t, strings.NewReader(cut.stdout.String())))
	assert.Contains(t, cut.stderr.String(), "truncated after 1000 bytes")
}

func TestCtrlCCancelsTheRemoteCommand(t *testing.T) {
	u := newUser(t)
	running := u.exec("--id", "running", "--", "trap 'echo bye; exit' TERM; echo ready; sleep 600 & wait").start().awaitStdout("ready")
	running.interrupt().exits(130)
	assert.Equal(t, "ready\nbye\n", running.stdout.String())
	assert.Equal(t, events.OutcomeCancelled, u.probe.Result("running").Outcome)
}

func TestTwoSignalsAtOnceStillCancelTheRemoteCommand(t *testing.T) {
	u := newUser(t)
	running := u.exec("--id", "running", "--", "echo ready; sleep 600").start().awaitStdout("ready")
	require.NoError(t, running.interrupt().Process.Signal(syscall.SIGTERM))
	running.exits(130)
	assert.Equal(t, events.OutcomeCancelled, u.probe.Result("running").Outcome)
}

func TestOutputThatCannotBeWrittenCancelsTheRemoteCommand(t *testing.T) {
	u := newUser(t)
	head, pipe := u.pipe()
	require.NoError(t, head.Close())
	piped := u.exec("--id", "piped", "--", "echo y; sleep 600")
	piped.Stdout = pipe
	assert.Empty(t, piped.fails(141))
	assert.Equal(t, events.OutcomeCancelled, u.probe.Result("piped").Outcome)

	unwritable := u.exec("--id", "unwritable", "--", "echo y; sleep 600")
	unwritable.Stdout, _ = u.pipe()
	assert.Contains(t, unwritable.fails(125), "write /dev/stdout")
	assert.Equal(t, events.OutcomeCancelled, u.probe.Result("unwritable").Outcome)
}

func TestLargeInputIsRejectedAsSmallInputIs(t *testing.T) {
	u := newUser(t)
	assert.Contains(t, u.exec("--profile", "unheard-of", "--", "cat").with(noise(1<<20)).fails(122), "unknown_profile")
	_, err := u.session.Status(u.ctx)
	assert.ErrorIs(t, err, client.ErrNotFound, "the input has opened the session with another profile")

	u.command("close", u.name, "--force").ok()
	refused := u.exec("-o", "json", "--", "cat").with(noise(1 << 20)).exits(122)
	assert.Equal(t, events.ReasonSessionClosed, decode[events.Result](t, refused.stdout.String()).Reason)
}

func TestLateReader(t *testing.T) {
	u := newUser(t)
	id := strings.TrimSpace(u.exec("--background", "--", "echo one; "+untilGo+"; echo two; echo err >&2; exit 5").ok())
	u.command("attach", u.name, id).start().awaitStdout("one\n").interrupt().exits(130)
	u.sh("touch go")
	u.probe.Result(id)
	u.command("suspend", u.name).ok()

	late := u.command("attach", u.name, id).exits(5)
	assert.Equal(t, "one\ntwo\n", late.stdout.String())
	assert.Equal(t, "err\n", late.stderr.String())
	rest := u.command("logs", u.name, id, "--stdout-offset", "5", "--stderr-offset", "4").exits(5)
	assert.Equal(t, "wo\n", rest.stdout.String())
	assert.Empty(t, rest.stderr.String())
	assert.Equal(t, events.StateSuspended, u.status().State)
}

func TestCancelAndKeepAwake(t *testing.T) {
	u := newUser(t)
	u.exec("-d", "--id", "a", "--", "echo up; sleep 600").ok()
	u.exec("-d", "--id", "b", "--keep-awake=false", "--", "echo up; sleep 600").ok()
	u.probe.AwaitOutput("b", "up")
	u.command("cancel", u.name, "a").ok()
	u.command("attach", u.name, "a").exits(130)
	assert.Contains(t, u.command("cancel", u.name, "a").ok(), "already ended")
	assert.Contains(t, u.command("cancel", u.name, "never-sent").fails(1), "not_found")
	u.command("suspend", u.name).ok()
	u.command("attach", u.name, "b").exits(130)
}

func TestALateReaderLearnsOfARejection(t *testing.T) {
	u := newUser(t)
	u.exec("-d", "--id", "no-profile", "--profile", "unheard-of", "--", "true").ok()
	u.probe.Result("no-profile")
	assert.Contains(t, u.command("attach", u.name, "no-profile").fails(122), "unknown_profile")

	u.sh("true")
	u.command("close", u.name).ok()
	u.exec("-d", "--id", "too-late", "--", "true").ok()
	u.probe.Result("too-late")
	assert.Contains(t, u.command("attach", u.name, "too-late").fails(122), "session_closed")
}
