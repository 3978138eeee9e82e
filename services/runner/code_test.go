package runner_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/policy"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

// The tests of Python, which need its kernel, are in test/interop.

func bashCode(text string) *wire.Code {
	return &wire.Code{Language: events.LanguageBash, Context: "default", Text: text, MaxResults: 1 << 20}
}

func (s *sandbox) code(c *wire.Code) *result { return s.wait(s.begin(wire.Work{Code: c})) }

// lasting runs a line that must succeed in the default shell, and returns its output.
func (s *sandbox) lasting(text string) string {
	s.t.Helper()
	return string(s.code(bashCode(text)).requireEnd(s.t, wire.OK, "").stdout)
}

// pathWith returns a PATH that has only some programs.
func pathWith(t *testing.T, programs ...string) string {
	dir := t.TempDir()
	for _, name := range programs {
		path, err := exec.LookPath(name)
		require.NoError(t, err)
		require.NoError(t, os.Symlink(path, filepath.Join(dir, name)))
	}
	return dir
}

// inEachShell runs a test with bash, and as in an image that has only sh.
func inEachShell(t *testing.T, test func(t *testing.T, s *sandbox)) {
	t.Parallel()
	for _, name := range []string{"bash", "sh"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, path := newSandbox(t), pathWith(t, name, "sleep", "cat", "mkdir", "env", "grep")
			s.prepare = func(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, "PATH="+path) }
			s.serve()
			s.attach()
			first := s.code(bashCode("")).requireEnd(t, wire.OK, "")
			require.Equal(t, name == "bash", first.Command.Bash)
			require.True(t, first.Code.New)
			test(t, s)
		})
	}
}

func TestAShellKeepsItsState(t *testing.T) {
	inEachShell(t, func(t *testing.T, s *sandbox) {
		s.lasting("mkdir 'a b'; cd 'a b'; x=1; export Y=2\ngreet() { echo \"it's $1\"; }")
		r := s.code(bashCode(`echo "${PWD##*/} $x"; env | grep ^Y=; greet é; echo wrong >&2; cat; (exit 3)`)).requireEnd(t, wire.Failed, "")
		require.Equal(t, "a b 1\nY=2\nit's é\n", string(r.stdout))
		require.Equal(t, "wrong\n", string(r.stderr))
		require.Equal(t, 3, *r.Command.ExitCode)
		require.Equal(t, wire.CodeOutcome{Count: 2}, *r.Code)

		other := bashCode(`echo "${PWD##*/} $x"`)
		other.Context = "other"
		require.Equal(t, "workspace \n", string(s.code(other).stdout))

		once := bashCode(`echo "${PWD##*/} $ONCE $LASTS"; env | grep -c ^ONCE=`)
		once.Dir, once.Env, once.RunEnv = ".", map[string]string{"LASTS": "$l"}, map[string]string{"ONCE": "o'o"}
		require.Equal(t, "workspace o'o $l\n1\n", string(s.code(once).stdout))
		require.Equal(t, "workspace  $l\n", s.lasting(`echo "${PWD##*/} $ONCE $LASTS"`))
		once.Dir = "missing"
		s.code(once).requireEnd(t, wire.Failed, "not_found")
	})
}

func TestAShellOutlivesBadCode(t *testing.T) {
	inEachShell(t, func(t *testing.T, s *sandbox) {
		s.lasting("x=kept")
		bad := []string{`echo "open`, "if true; then", "fi", "nonesuch", "echo ${unset?}", "echo $((1/0))", ". ./missing"}
		if s.code(bashCode("")).Command.Bash {
			bad = append(bad, "set -e; false; echo reached")
		}
		for _, text := range bad {
			r := s.code(bashCode(text)).requireEnd(t, wire.Failed, "")
			require.Empty(t, string(r.stdout), text)
			require.False(t, r.Code.Ended, text)
			require.Equal(t, "kept\n", s.lasting("echo $x"), text)
		}
		require.Equal(t, "no newline", s.lasting("printf 'no newline' # a comment"))
		require.Equal(t, "done 1 0\n", s.lasting("cat <<EOF\ndone 1 0\nEOF"))
		s.lasting("exec >/dev/null")
		require.Len(t, s.lasting("echo "+strings.Repeat("x", 300_000)), 300_001)
	})
}

func TestAnInterruptKeepsAShellsState(t *testing.T) {
	inEachShell(t, func(t *testing.T, s *sandbox) {
		for i, endless := range []string{"sleep 100", "while :; do :; done", "while :; do sleep 100; done", "sleep 100 | cat"} {
			key := s.begin(wire.Work{Code: bashCode(fmt.Sprintf("x=%d; echo started; %s; echo reached", i, endless))})
			s.awaitOutput(key, "started")
			require.NoError(t, s.Cancel(t.Context(), key))
			r := s.wait(key).requireEnd(t, wire.Cancelled, "")
			require.Equal(t, "started\n", string(r.stdout), endless)
			require.Equal(t, fmt.Sprintln(i), s.lasting("echo $x"), endless)
		}
		timed := bashCode("sleep 100")
		timed.Timeout = 20 * time.Millisecond
		s.code(timed).requireEnd(t, wire.Timeout, "")
		require.Equal(t, "3\n", s.lasting("echo $x"))
	})
}

func TestAContextSaysWhenItIsNew(t *testing.T) {
	s := attached(t)
	requireNew := func(why string) {
		t.Helper()
		r := s.code(bashCode("echo $x; x=1; echo $$ > pids")).requireEnd(t, wire.OK, "")
		require.Equal(t, "\n", string(r.stdout), why)
		require.Equal(t, wire.CodeOutcome{New: true, Count: 1}, *r.Code, why)
	}
	requireNew("at first")

	r := s.code(bashCode("exit 4")).requireEnd(t, wire.Failed, events.ReasonInterpreterExited)
	require.True(t, r.Code.Ended)
	require.Equal(t, 4, *r.Command.ExitCode)
	requireNew("after exit")

	pid := s.pids(1)[0]
	require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
	eventually(t, "it has left the table", func() bool { return len(s.table()) == 0 })
	requireNew("after a kill between runs")

	running := s.begin(wire.Work{Code: bashCode("sleep 100 & echo $! >> pids; echo started; wait")})
	s.awaitOutput(running, "started")
	pids, end := s.pids(2), bashCode("")
	end.End = true
	s.code(end).requireEnd(t, wire.OK, "")
	require.True(t, s.wait(running).requireEnd(t, wire.Cancelled, "").Code.Ended)
	requireDead(t, pids)
	s.code(end).requireEnd(t, wire.Failed, "not_found")
	requireNew("after an end")

	restart := bashCode("echo $x")
	restart.Restart = true
	require.True(t, s.code(restart).Code.New)

	running = s.begin(wire.Work{Code: bashCode("x=1; echo started; sleep 100")})
	s.awaitOutput(running, "started")
	s.restart(syscall.SIGKILL)
	s.wait(running).requireEnd(t, wire.Lost, "sandbox_died")
	requireNew("after the runner's death")
}

func (s *sandbox) table() []events.Process {
	return s.wait(s.begin(wire.Work{Steer: &wire.Steer{Op: wire.SteerList}})).Table.Processes
}

func TestAnIdleInterpreterIsARowAndNoWork(t *testing.T) {
	s := attached(t)
	pid := s.lasting("x=1; echo $$")
	rows := s.table()
	require.Len(t, rows, 1)
	require.Equal(t, "interpreter bash default "+pid, fmt.Sprintln(rows[0].Kind, rows[0].Language, rows[0].Context, rows[0].PID))
	quiet, err := s.Quiesce(t.Context())
	require.NoError(t, err)
	require.True(t, quiet)
	_, err = s.Freeze(t.Context())
	require.NoError(t, err)
	s.attach()
	require.Equal(t, "1\n", s.lasting("echo $x"))
}

func TestRunsInOneContextTakeTurns(t *testing.T) {
	s := attached(t)
	first := s.begin(wire.Work{Code: bashCode("until [ -e go ]; do sleep 0.01; done; x=a")})
	dropped, last := s.begin(wire.Work{Code: bashCode("x=${x}b")}), s.begin(wire.Work{Code: bashCode("echo ${x}c")})
	require.NoError(t, s.Cancel(t.Context(), dropped))
	s.wait(dropped).requireEnd(t, wire.Cancelled, "")
	s.sh("touch go")
	s.wait(first).requireEnd(t, wire.OK, "")
	require.Equal(t, "ac\n", string(s.wait(last).stdout))
}

func TestContextsAreLimited(t *testing.T) {
	s := attached(t)
	c := bashCode("")
	for i := range 16 {
		c.Context = fmt.Sprint(i)
		s.code(c).requireEnd(t, wire.OK, "")
	}
	s.code(bashCode("")).requireEnd(t, wire.Failed, "busy")
	c.End = true
	s.code(c).requireEnd(t, wire.OK, "")
	s.lasting("")
}

func TestAnImageWithoutPythonIsToldWhatToInstall(t *testing.T) {
	s := attached(t)
	r := s.code(&wire.Code{Language: events.LanguagePython, Text: "1", Env: map[string]string{"PATH": t.TempDir()}})
	require.Contains(t, r.requireEnd(t, wire.Failed, events.ReasonNoKernel).Message, "pip install ipykernel")
}

func TestThePolicyJudgesCode(t *testing.T) {
	s := attached(t)
	python := &wire.Code{Language: events.LanguagePython, Text: "1"}
	for _, c := range []struct {
		rule   policy.Rule
		denied *wire.Code
	}{
		{policy.Rule{Off: true}, bashCode("true")},
		{policy.Rule{Off: true}, python},
		{policy.Rule{Allow: []string{"echo"}}, bashCode("echo")},
		{policy.Rule{Allow: []string{"echo"}}, python},
		{policy.Rule{Deny: []string{"python3"}}, python},
		{policy.Rule{Deny: []string{"touch"}}, bashCode("true\ntouch marker")},
	} {
		s.setup.Policy.Exec = c.rule
		s.attach()
		requireFailure(t, "denied", s.Start(t.Context(), wire.Work{Key: newKey(), Code: c.denied}))
	}
	require.Equal(t, "allowed\n", s.lasting("echo allowed"))
	require.NoFileExists(t, s.path("marker"))
}

func TestCodeWhoseTurnComesInADozeCanBeEnded(t *testing.T) {
	s := attached(t)
	first := s.begin(wire.Work{Code: bashCode("echo started; sleep 100")})
	s.awaitOutput(first, "started")
	second := s.begin(wire.Work{Code: bashCode("sleep 100")})
	_, err := s.Freeze(t.Context())
	require.NoError(t, err)
	for _, key := range []string{first, second} {
		require.NoError(t, s.Retire(t.Context(), key))
		s.wait(key).requireEnd(t, wire.Cancelled, "")
	}
}
