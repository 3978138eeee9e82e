package runner_test

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/wire"
)

func TestCommandsHaveALoginsVariables(t *testing.T) {
	s := attached(t)
	me, err := user.LookupId(fmt.Sprint(os.Getuid()))
	require.NoError(t, err)
	bash, err := exec.LookPath("bash")
	require.NoError(t, err)
	const show = `echo "$USER $LOGNAME $SHELL $LANG $TMPDIR"`
	assert.Equal(t, fmt.Sprintln(me.Username, me.Username, bash, "C.UTF-8", filepath.Join(s.root, "tmp")), s.sh(show))

	s.prepare = func(cmd *exec.Cmd) {
		cmd.Env = append(cmd.Env, "USER=app", "SHELL=/bin/zsh", "LANG=POSIX", "TMPDIR=/scratch")
	}
	s.restart(syscall.SIGTERM)
	assert.Equal(t, "app app /bin/zsh POSIX /scratch\n", s.sh(show), "the image's own")
}

func TestTemporaryFilesAreOnTheVolumeUntilTheRunnerEnds(t *testing.T) {
	s := attached(t)
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		made := strings.TrimSpace(s.sh(`d=$(mktemp -d "${TMPDIR:?}/XXXXXX"); touch "$d/f"; chmod 500 "$d"; echo "$d"`))
		require.Equal(t, filepath.Join(s.root, "tmp"), filepath.Dir(made))
		s.restart(signal)
		require.Empty(t, s.sh(`ls -A "$TMPDIR"`))
	}
	s.sh(`rmdir "$TMPDIR"`)
	s.sh(`touch "$TMPDIR/f"`)
}

func TestInstallWritesAUserForItsOwnID(t *testing.T) {
	dir := t.TempDir()
	out, err := runnerCommand("install", "--users", dir, dir).CombinedOutput()
	require.NoError(t, err, "%s", out)
	passwd, err := os.ReadFile(filepath.Join(dir, "passwd"))
	require.NoError(t, err)
	group, err := os.ReadFile(filepath.Join(dir, "group"))
	require.NoError(t, err)
	assert.Contains(t, string(passwd), fmt.Sprintf(":x:%d:%d::/sandbox/workspace:/bin/sh\n", os.Getuid(), os.Getgid()))
	assert.Equal(t, 1, strings.Count(string(passwd), fmt.Sprintf(":x:%d:", os.Getuid())))
	assert.Equal(t, 1, strings.Count(string(group), fmt.Sprintf(":x:%d:", os.Getgid())))
}

func TestALineOfAnyLengthRuns(t *testing.T) {
	s := attached(t)
	for _, size := range []int{1000, 128<<10 - 1, 128 << 10, 144_000, 900_000} {
		const start, end = "cat > f <<'END'\n", "\nEND\necho \"$0 $# $*\"; cat; exit 3"
		body := strings.Repeat("'€\"$x\\\n", size)[:size-len(start+end)]
		for want, argv := range map[string][]string{
			"sh 0 \n":       {"sh", "-c", start + body + end},
			"name 2 a  b\n": {"bash", "-c", start + body + end, "name", "a ", "b"},
		} {
			if argv[0] == "bash" && size > 500_000 {
				continue // It would only be slow.
			}
			r := s.exec(&wire.Exec{Argv: argv, Stdin: []byte("input")}).requireEnd(t, wire.Failed, "")
			require.Equal(t, want+"input", string(r.stdout), "%d bytes", size)
			require.Equal(t, new(3), r.Command.ExitCode)
			require.True(t, s.read("f") == body+"\n", "%d bytes", size)
		}
	}
}

func TestAScriptWithoutAnInterpreterLineRunsInSh(t *testing.T) {
	s := attached(t)
	s.sh(`echo 'echo "ran $1"' > bare; chmod +x bare`)
	require.Equal(t, "ran a b\n", string(s.exec(&wire.Exec{Argv: []string{"./bare", "a b"}}).stdout))
}

// Each line gives what it gives when sshd runs it with a pipe for each stream.
func TestLinesBehaveAsInAShell(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.prepare = func(cmd *exec.Cmd) { wrap(cmd, `trap '' HUP INT QUIT PIPE TSTP TTIN TTOU; exec "$@"`) }
	s.serve()
	s.attach()
	lines := map[string]string{
		`cat /dev/stdin > /dev/stdout`:                          "input",
		`echo a > /dev/stderr 2>/dev/null; echo b`:              "b\n",
		`yes | head -n 1`:                                       "y\n",
		`[ -t 0 ] || [ -t 1 ] || echo "none ${TERM-unset}"`:     "none unset\n",
		`printf é | wc -m | tr -d ' '`:                          "1\n",
		`exec >&- 2>&-; sleep 0.1`:                              "",
		`bash -c 'set -m; sleep 9 & kill %1; wait %1; echo $?'`: "143\n",
	}
	if _, err := os.Stat("/proc/self/fdinfo"); err == nil {
		// Signals 32 and 33 are the C library's own, and its posix_spawn leaves them ignored.
		lines[`grep -E '^Sig(Blk|Ign)' /proc/self/status | while read name set; do echo $name $((0x$set & ~(3 << 31))); done`] = "SigBlk: 0\nSigIgn: 0\n"
		lines[`ls /proc/self/fd`] = "0\n1\n2\n3\n"
		lines[`grep -h flags /proc/$$/fdinfo/[012] | tr -d '\t'`] = "flags:00\nflags:01\nflags:01\n"
		// What a script logs through another process is still on its way when the script ends.
		lines[`exec bash -c 'exec > >(sort | tail -n 1); seq 9000'`] = "999\n"
	}
	for line, want := range lines {
		e := shell(line)
		e.Stdin = []byte("input")
		assert.Equal(t, want, string(s.exec(e).requireEnd(t, wire.OK, "").stdout), line)
	}
}

func TestRetiredCommandsGetTheGracePeriod(t *testing.T) {
	s := attachedWith(t, wire.Setup{GracePeriod: wire.MaxGracePeriod})
	key := s.spawn(`trap 'sleep 2.5; echo saved; exit' TERM; sleep 600 & echo ready; wait`)
	s.awaitOutput(key, "ready")
	require.NoError(t, s.Retire(t.Context(), key))
	require.Equal(t, "ready\nsaved\n", string(s.wait(key).requireEnd(t, wire.Cancelled, "").stdout))
}

func TestProcessesGetTheGracePeriodWhenTheRunnerStops(t *testing.T) {
	s := attachedWith(t, wire.Setup{GracePeriod: wire.MaxGracePeriod})
	s.sh(`nohup sh -c 'trap "until [ -e go ]; do sleep 0.05; done; sleep 1; touch saved; exit" TERM; sleep 600 & touch ready; wait' >/dev/null 2>&1 &`)
	s.awaitFile("ready")
	require.NoError(t, s.cmd.Process.Signal(syscall.SIGTERM))
	eventually(t, "the socket is dated to the end of the grace period", func() bool {
		info, err := os.Stat(filepath.Join(s.dir, "sock"))
		require.NoError(t, err)
		return info.ModTime().After(time.Now())
	})
	require.NoError(t, os.WriteFile(s.path("go"), nil, 0o644))
	require.NoError(t, s.awaitExit())
	require.FileExists(t, s.path("saved"))
}

func TestANamedWorkspaceWithAFolderThatIsMountedElsewhere(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	at := filepath.Join(s.dir, "mount")
	require.NoError(t, os.MkdirAll(filepath.Join(s.root, "user", ".second"), 0o755))
	s.flags = []string{"--workspace", "user", "--mounted", ".second:" + at}
	s.setup.Policy.Write.Deny = []string{"**/.env", at + "/secret"}
	s.serve()
	s.attach()
	require.True(t, s.welcome.WorkspaceEmpty)
	for range 2 {
		require.Equal(t, "user user .second", s.sh(`printf '%s %s %s' "${HOME##*/}" "${PWD##*/}" "$(ls -A)"; rm -r "$HOME"`))
	}
	for _, path := range []string{at + "/.env", at + "/secret", ".second/secret"} {
		s.requireDenied(newKey(), wire.File{Op: wire.FileWrite, Path: path})
	}

	for _, flag := range []string{"--workspace=tmp", "--workspace=journal", "--workspace=", "--workspace=/home/user", "--mounted=../up:/at", "--mounted=a"} {
		out, err := runnerCommand("serve", "--root", s.root, flag).CombinedOutput()
		require.Error(t, err)
		require.Contains(t, string(out), "takes a folder's name", flag)
	}
}
