package runner_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/policy"
	"github.com/lullwake/lullwake/internal/wire"
)

func TestCommandReportsOutputAndExit(t *testing.T) {
	s := attached(t)
	r := s.exec(shell("echo out; echo error >&2; exit 3")).requireEnd(t, wire.Failed, "")
	require.Equal(t, "out\n", string(r.stdout))
	require.Equal(t, "error\n", string(r.stderr))
	require.Positive(t, r.Command.Duration)
	require.Positive(t, r.Command.PID)
	r.Command.Duration, r.Command.PID = 0, 0
	require.Equal(t, &wire.CommandOutcome{
		ExitCode: new(3), StdoutTail: r.stdout, StderrTail: r.stderr, StdoutBytes: 4, StderrBytes: 6,
	}, r.Command)
	require.Equal(t, new(0), s.exec(shell("true")).requireEnd(t, wire.OK, "").Command.ExitCode)
}

func TestCommandEnvironment(t *testing.T) {
	s := attached(t)
	home := s.path("")
	require.Equal(t, home+" "+home+" "+home+" yes unset\n", s.sh(`echo $HOME $LULLWAKE_WORKSPACE $PWD $FROM_IMAGE ${LULLWAKE_POD_UID-unset}`))

	s.sh(`mkdir -p sub/bin; printf '#!/bin/sh\necho $PWD $FROM_IMAGE $1' > sub/bin/tool; chmod +x sub/bin/tool`)
	for _, program := range []string{"tool", "./bin/tool", "bin/../bin/tool"} {
		r := s.exec(&wire.Exec{Argv: []string{program, "$x;"}, Dir: "sub", Env: map[string]string{"PATH": "/nowhere:bin", "FROM_IMAGE": "no"}})
		require.Equal(t, home+"/sub no $x;\n", string(r.stdout), r.Message)
	}

	s.sh(`rm -r "$HOME"`)
	require.Empty(t, s.sh("ls -A"), "the workspace is made again")
}

func TestStdin(t *testing.T) {
	s := attached(t)
	require.Empty(t, s.sh("cat"))
	input := make([]byte, 5<<20)
	_, _ = rand.Read(input)
	require.True(t, bytes.Equal(input, s.exec(&wire.Exec{Argv: []string{"cat"}, Stdin: input}).stdout))
	s.exec(&wire.Exec{Argv: []string{"true"}, Stdin: input}).requireEnd(t, wire.OK, "")
}

func TestUploadedStdinIsJudgedAsAnyOther(t *testing.T) {
	off := policy.Rule{Off: true}
	s := attachedWith(t, wire.Setup{Policy: policy.Policy{Exec: policy.Rule{Deny: []string{"touch", "rm"}}, Read: off, Write: off}})
	input := make([]byte, 3<<20)
	_, _ = rand.Read(input)
	start := func(line string) (string, error) {
		w := wire.Work{Key: newKey(), Exec: shell(line)}
		w.Exec.StdinUploaded = true
		require.NoError(t, s.upload(w.Key, input))
		return w.Key, s.Start(t.Context(), w)
	}
	for line, want := range map[string][]byte{"test -p /dev/stdin && cat": input, "true": nil} {
		key, err := start(line)
		require.NoError(t, err)
		require.True(t, bytes.Equal(want, s.wait(key).requireEnd(t, wire.OK, "").stdout), line)
	}
	_, err := start("touch marker")
	requireFailure(t, "denied", err)
	require.Empty(t, s.staged())

	s.exec(&wire.Exec{Argv: []string{"mkdir", "marker"}, StdinUploaded: true}).requireEnd(t, wire.Failed, "upload_missing")
	require.NoDirExists(t, s.path("marker"))
}

func TestCommandThatCannotStart(t *testing.T) {
	s := attached(t)
	s.sh(`echo true > plain; printf 'a\0b' > bare; echo '#!/no/such' > orphan; chmod +x bare orphan`)
	for _, c := range []struct {
		exec            wire.Exec
		code            int
		reason, message string
	}{
		{wire.Exec{Argv: []string{"no-such-program"}}, 127, "command_not_found", `"no-such-program": command not found`},
		{wire.Exec{Argv: []string{""}}, 127, "command_not_found", "command not found"},
		{wire.Exec{Argv: []string{strings.Repeat("x", 1e5)}}, 127, "command_not_found", "command not found"},
		{wire.Exec{Argv: []string{"sh"}, Env: map[string]string{"PATH": "/nowhere"}}, 127, "command_not_found", "command not found"},
		{wire.Exec{Argv: []string{"./orphan"}}, 127, "command_not_found", "interpreter"},
		{wire.Exec{Argv: []string{"./plain"}}, 126, "permission_denied", "not an executable"},
		{wire.Exec{Argv: []string{"./bare"}}, 126, "cannot_execute", "nor a script"},
		{wire.Exec{Argv: []string{"true"}, Dir: "gone"}, 126, "not_found", `cannot work in "gone"`},
		{wire.Exec{Argv: []string{"true"}, Dir: "plain"}, 126, "not_directory", `cannot work in "plain"`},
		{wire.Exec{Argv: []string{"true", "a\x00"}}, 126, "cannot_execute", "NUL"},
		{wire.Exec{Argv: []string{"true", strings.Repeat("x", 4<<20)}}, 126, "too_large", "too long"},
	} {
		r := s.exec(&c.exec).requireEnd(t, wire.Failed, c.reason)
		require.Equal(t, &c.code, r.Command.ExitCode)
		require.Contains(t, r.Message, c.message)
	}
}

func TestOutputIsExactAndCutBetweenCharacters(t *testing.T) {
	s := attached(t)
	require.Equal(t, "\xff\x00", s.sh(`printf '\377\000'`))
	require.Equal(t, "a\xe2\x82", s.sh(`printf 'a\342\202'`))
	for _, text := range []string{strings.Repeat("a", 8191) + "€", strings.Repeat("€😀", 50_000)} {
		require.NoError(t, os.WriteFile(s.path("text"), []byte(text), 0o644))
		r := s.exec(shell("cat text"))
		require.True(t, text == string(r.stdout))
		for _, o := range r.outputs {
			require.True(t, utf8.Valid(o.Data), "the record at %d", o.Offset)
		}
		require.True(t, utf8.Valid(r.Command.StdoutTail) && strings.HasSuffix(text, string(r.Command.StdoutTail)))
		require.Greater(t, len(r.Command.StdoutTail), min(len(text), wire.MaxTail)-utf8.UTFMax)
	}
}

func TestACharacterWaitsForItsEnd(t *testing.T) {
	s := attached(t)
	r := s.exec(shell(`printf '\346\227'; sleep 1.5; printf '\245'`))
	require.Equal(t, []wire.Output{{Data: []byte("日")}}, r.outputs)
}

func TestOutputThatIsNotTextStreamsToItsLastByte(t *testing.T) {
	s := attached(t)
	key := s.spawn(`mkfifo go; printf '\377\342'; cat go; printf '\202\254'`)
	s.awaitOutput(key, "\xff\xe2")
	s.sh(": > go")
	require.Equal(t, "\xff€", string(s.wait(key).stdout))
}

func TestWhatComesBeforeATailIsCounted(t *testing.T) {
	s := attached(t)
	for _, limit := range []int64{0, 5} {
		e := shell(`head -c 102400 /dev/zero; head -c 16384 /dev/zero >&2`)
		e.MaxOutput = limit
		c := s.exec(e).Command
		require.Equal(t, []int64{102400 - wire.MaxTail, 0}, []int64{c.StdoutOmitted, c.StderrOmitted})
	}
}

func TestSmallWritesAreMerged(t *testing.T) {
	s := attached(t)
	r := s.exec(shell(`i=0; while [ $i -lt 20000 ]; do echo x; i=$((i+1)); done`))
	require.Len(t, r.stdout, 40000)
	require.LessOrEqual(t, len(r.outputs), int(r.Command.Duration/(10*time.Millisecond))+3)
}

func TestCommandGoesOnPastTheOutputCap(t *testing.T) {
	s := attached(t)
	e := shell(`printf 'abc€'; head -c 20000000 /dev/zero; echo end; echo late >&2`)
	e.MaxOutput = 5
	r := s.exec(e).requireEnd(t, wire.OK, "")
	require.Equal(t, "abc", string(r.stdout)+string(r.stderr))
	require.True(t, r.Command.Truncated)
	require.EqualValues(t, 3, r.Command.StdoutBytes)
	require.Len(t, r.Command.StdoutTail, wire.MaxTail)
	require.True(t, bytes.HasSuffix(r.Command.StdoutTail, []byte("end\n")))
	require.Equal(t, "late\n", string(r.Command.StderrTail))

	require.False(t, s.exec(&wire.Exec{Argv: []string{"printf", "12345"}, MaxOutput: 5}).Command.Truncated)
}

func TestChildThatHoldsThePipe(t *testing.T) {
	s := attached(t)
	out := s.sh(`mkfifo go; (cat go; head -c 1000000 /dev/zero && head -c 1000000 /dev/zero >&2 && touch wrote) & seq 30000`)
	require.True(t, strings.HasSuffix(out, "\n30000\n"))
	require.Equal(t, 30000, strings.Count(out, "\n"))
	s.sh(": > go")
	s.awaitFile("wrote")

	require.Contains(t, s.sh(`echo hi; yes & echo $! > pids`), "hi\n", "a child that never stops writing")
	require.True(t, alive(s.pids(1)[0]))
	s.sh("kill $(cat pids)")
}

func TestSignalsAreNamed(t *testing.T) {
	s := attached(t)
	r := s.exec(shell("kill -KILL $$"))
	require.Equal(t, "SIGKILL", r.requireEnd(t, wire.Failed, "signal").Command.Signal)
	require.Equal(t, new(137), r.Command.ExitCode)

	other := s.spawn("mkfifo go; cat go")
	require.Equal(t, "SIGTERM", s.exec(shell("kill 0")).requireEnd(t, wire.Failed, "signal").Command.Signal)
	s.awaitFile("go")
	s.sh(": > go")
	s.wait(other).requireEnd(t, wire.OK, "")
	require.Equal(t, "SIGPIPE", s.exec(shell("kill -PIPE $$")).Command.Signal, "commands inherit no ignored signal")
}

func TestTimeoutKillsChildren(t *testing.T) {
	s := attached(t)
	e := shell(`sleep 100 & echo $! >> pids; echo $$ >> pids; exec sleep 100`)
	for e.Timeout = time.Second; strings.Count(s.read("pids"), "\n") < 2; e.Timeout *= 2 {
		s.sh("rm -f pids")
		r := s.exec(e).requireEnd(t, wire.Timeout, "")
		require.Equal(t, "SIGTERM", r.Command.Signal)
		require.GreaterOrEqual(t, r.Command.Duration, e.Timeout)
	}
	requireDead(t, s.pids(2))
}

func TestCancelIsGentleFirst(t *testing.T) {
	s := attached(t)
	key := s.spawn(`trap 'echo bye; exit 0' TERM; echo ready; sleep 100 & wait`)
	s.awaitOutput(key, "ready")
	require.NoError(t, s.Cancel(t.Context(), key))
	require.Equal(t, "ready\nbye\n", string(s.wait(key).requireEnd(t, wire.Cancelled, "").stdout))
	require.NoError(t, s.Cancel(t.Context(), key))
	require.NoError(t, s.Cancel(t.Context(), newKey()))
}

func TestSilenceIsNotDeath(t *testing.T) {
	require.Equal(t, "ok\n", attached(t).sh("sleep 12; echo ok"))
}

func TestManyCommandsAtOnce(t *testing.T) {
	s := attached(t)
	var keys []string
	for i := range 100 {
		keys = append(keys, s.spawn(fmt.Sprintf("echo %d; exec sleep 100", i)))
	}
	requireFailure(t, "busy", s.Start(t.Context(), wire.Work{Key: newKey(), Exec: shell("true")}))
	for i, key := range keys {
		s.awaitOutput(key, fmt.Sprintln(i))
	}
	require.NoError(t, s.Cancel(t.Context(), keys[0]))
	s.wait(keys[0]).requireEnd(t, wire.Cancelled, "")
	s.sh("true")
}

func BenchmarkOutput(b *testing.B) {
	s := newSandbox(b)
	s.serve()
	s.attach()
	b.SetBytes(64 << 20)
	for b.Loop() {
		s.spawn("head -c 67108864 /dev/zero")
		for r := range s.Outbox() {
			if s.Ack(r.Offset); r.Outcome != nil {
				break
			}
		}
	}
}

func BenchmarkEcho(b *testing.B) {
	s := newSandbox(b)
	s.serve()
	s.attach()
	for b.Loop() {
		s.sh("echo hi")
	}
}
