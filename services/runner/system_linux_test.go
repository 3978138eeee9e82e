package runner_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/wire"
)

// strays starts seven processes, each hidden or stubborn in its own way.
const strays = `
hide='echo $$ >> pids; exec sleep 100'
sh -c "$hide" &
setsid sh -c "$hide" &
(setsid sh -c "$hide" &)
(env -i setsid sh -c "$hide" >/dev/null 2>&1 &)
(env -i setsid sh -c "trap '' TERM; $hide" >/dev/null 2>&1 &)
sh -c 'echo $$ >> pids; kill -STOP $$' &
echo $$ >> pids
`

func TestCancelKillsTheWholeTreeAndNoOther(t *testing.T) {
	s := attached(t)
	s.sh(`(env -i setsid sh -c 'echo $$ >> pids; exec sleep 100' &)`)
	bystander := s.pids(1)[0]
	key := s.spawn(strays + "sleep 100")
	pids := s.pids(8)[1:]
	require.NoError(t, s.Cancel(t.Context(), key))
	s.wait(key).requireEnd(t, wire.Cancelled, "")
	requireDead(t, pids)
	require.True(t, alive(bystander))
}

func TestCancelKillsWhatKeepsForking(t *testing.T) {
	s := attached(t)
	key := s.spawn(`trap '' TERM; while :; do (setsid sh -c 'echo $$ >> pids; exec sleep 100' &); sleep 0.02; done`)
	s.awaitFile("pids")
	require.NoError(t, s.Cancel(t.Context(), key))
	require.Equal(t, "SIGKILL", s.wait(key).requireEnd(t, wire.Cancelled, "").Command.Signal)
	requireDead(t, s.pids(strings.Count(s.read("pids"), "\n")))
}

func TestNoStraySurvivesTheRunner(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			s, neighbour := attached(t), newSandbox(t)
			neighbour.serve()
			neighbour.attach()
			neighbour.sh("sleep 100 & echo $! > pids")
			s.sh(strays)
			pids := s.pids(7)
			if _ = s.signal(signal); signal == syscall.SIGKILL {
				require.True(t, slices.ContainsFunc(pids, alive))
				s.serve()
				s.attach()
			}
			requireDead(t, pids)
			require.True(t, alive(neighbour.pids(1)[0]))
		})
	}
}

func TestEntrypointsHelperSurvivesAWake(t *testing.T) {
	s := attached(t)
	s.prepare = func(cmd *exec.Cmd) { wrap(cmd, `sleep 100 2>&- & echo $! > root/workspace/pids; exec "$@"`) }
	s.restart(syscall.SIGTERM)
	require.True(t, alive(s.pids(1)[0]))
}

// inNamespaces runs setup and then the runner as root of new namespaces.
func (s *sandbox) inNamespaces(flags uintptr, setup string) {
	attributes := &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | flags,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	probe := exec.Command("sh", "-c", setup)
	probe.Dir, probe.SysProcAttr = s.dir, attributes
	if out, err := probe.CombinedOutput(); err != nil {
		s.t.Skipf("this needs to mount in a user namespace: %v: %s", err, out)
	}
	s.prepare = func(cmd *exec.Cmd) {
		cmd.SysProcAttr = attributes
		wrap(cmd, setup+` && exec "$@"`)
	}
}

func TestOrphansAreReaped(t *testing.T) {
	for _, asInit := range []bool{false, true} {
		t.Run(fmt.Sprint("init=", asInit), func(t *testing.T) {
			t.Parallel()
			s, parent := newSandbox(t), "1"
			if asInit {
				s.inNamespaces(syscall.CLONE_NEWPID, "mount -t proc proc /proc")
			}
			s.serve()
			s.attach()
			if !asInit {
				parent = strconv.Itoa(s.cmd.Process.Pid)
			}
			s.sh("sleep 100 & echo $! > pids")
			require.Equal(t, parent+"\n", s.sh(`cut -d' ' -f4 /proc/$(cat pids)/stat`))
			s.sh(`kill $(cat pids); while [ -e /proc/$(cat pids) ]; do sleep 0.01; done`)
			for code := range 30 {
				require.Equal(t, &code, s.exec(shell(fmt.Sprint("true & true & exit ", code))).Command.ExitCode)
			}
			s.spawn("sleep 100")
			if err := s.signal(syscall.SIGTERM); asInit {
				require.Equal(t, terminated, s.cmd.ProcessState.ExitCode(), "or an evicted pod would count as finished")
			} else {
				require.NoError(t, err)
			}
		})
	}
}

func TestFullVolume(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.inNamespaces(0, "mkdir -p root && mount -t tmpfs -o size=16m tmpfs root")
	s.serve()
	s.attach()
	s.sh("echo kept > kept")
	for _, free := range []wire.Work{{Exec: shell("rm filler")}, {File: &wire.File{Op: wire.FileRemove, Path: "filler"}}} {
		require.Contains(t, string(s.exec(shell("cat /dev/zero > filler")).stderr), "No space left")
		big := bytes.Repeat([]byte("x"), 1<<20)
		for _, f := range []wire.File{
			{Op: wire.FileWrite, Path: "kept", Content: big},
			{Op: wire.FileWrite, Path: "kept", Content: big, Append: true},
			{Op: wire.FileEdit, Path: "kept", Old: "kept", New: "lost"},
		} {
			require.Contains(t, s.file(f).requireEnd(t, wire.Failed, "disk_full").Message, "the volume is full")
		}
		requireFailure(t, "disk_full", s.upload(newKey(), bytes.Repeat(big, 8)))
		require.Len(t, s.sh("head -c 20000000 /dev/zero"), 20000000, "the outbox needs no more room")
		require.Equal(t, "kept\n", s.sh("cat kept"))
		require.True(t, s.quiesce())
		s.attach()

		s.wait(s.begin(free)).requireEnd(t, wire.OK, "")
		s.file(wire.File{Op: wire.FileWrite, Path: "new", Content: big}).requireEnd(t, wire.OK, "")
	}
}

func TestWakingOnAFullVolume(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.inNamespaces(0, "mkdir -p root && mount -t tmpfs -o size=16m tmpfs root")
	inNamespaces := s.prepare
	s.prepare = func(cmd *exec.Cmd) {
		wrap(cmd, `"$@" --socket first --abandon-after 1ms; cat /dev/zero > root/workspace/filler; exec "$@"`)
		inNamespaces(cmd)
	}
	s.serve()
	s.attach()
	s.file(wire.File{Op: wire.FileWrite, Path: "f", Content: []byte("x")}).requireEnd(t, wire.Failed, "disk_full")
	require.Len(t, s.sh("head -c 1000000 filler"), 1000000)
	s.sh("rm filler")
	s.file(wire.File{Op: wire.FileWrite, Path: "f", Content: []byte("x")}).requireEnd(t, wire.OK, "")
}

func TestWriteToAnotherFileSystem(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.inNamespaces(0, "mkdir -p other && mount -t tmpfs tmpfs other")
	s.serve()
	s.attach()
	s.file(wire.File{Op: wire.FileWrite, Path: s.dir + "/other/inline", Content: []byte("a")}).requireEnd(t, wire.OK, "")
	s.uploadTo(wire.File{Path: s.dir + "/other/uploaded"}, []byte("b")).requireEnd(t, wire.OK, "")
	require.Equal(t, "inline\nuploaded\nab", s.sh("cd ../../other; ls -A; cat *; ls -A ../root/journal/staging"))
}

// memoryCgroup makes a limited cgroup below the test's own.
func memoryCgroup(t *testing.T, limit string) string {
	membership, err := os.ReadFile("/proc/self/cgroup")
	require.NoError(t, err)
	parent, limitFile, swapFile, swap := "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.memsw.limit_in_bytes", limit
	own := regexp.MustCompile(`(?m):memory:(.*)$`).FindSubmatch(membership)
	if own == nil {
		parent, limitFile, swapFile, swap = "/sys/fs/cgroup", "memory.max", "memory.swap.max", "0"
		own = regexp.MustCompile(`(?m)^0::(.*)$`).FindSubmatch(membership)
	}
	dir, err := os.MkdirTemp(filepath.Join(parent, string(own[1])), "lullwake-test-")
	if err == nil {
		t.Cleanup(func() { eventually(t, "the cgroup is removed", func() bool { return os.Remove(dir) == nil }) })
		err = os.WriteFile(filepath.Join(dir, limitFile), []byte(limit), 0)
	}
	if err != nil {
		t.Skipf("this needs to make a memory cgroup: %v", err)
	}
	_ = os.WriteFile(filepath.Join(dir, swapFile), []byte(swap), 0)
	return dir
}

func TestOutOfMemoryIsNamed(t *testing.T) {
	t.Parallel()
	cgroup, s := memoryCgroup(t, "200M"), newSandbox(t)
	s.prepare = func(cmd *exec.Cmd) { wrap(cmd, `echo $$ > `+cgroup+`/cgroup.procs && exec "$@"`) }
	s.serve()
	s.attach()
	const hog = "dd if=/dev/zero of=/dev/null bs=400M count=1"
	require.Equal(t, "SIGKILL", s.exec(shell("exec "+hog)).requireEnd(t, wire.Failed, "oom_killed").Command.Signal)
	require.Equal(t, new(137), s.exec(shell(hog+"; exit $?")).requireEnd(t, wire.Failed, "oom_killed").Command.ExitCode)
	s.exec(shell("kill -KILL $$")).requireEnd(t, wire.Failed, "signal")
}

// The files are those of a cgroup v2 in which the kernel would kill the runner too.
func TestTheLargestCommandIsKilledBeforeTheWholeSandboxIs(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	cgroup := filepath.Join(s.dir, "cgroup")
	require.NoError(t, os.Mkdir(cgroup, 0o755))
	for name, content := range map[string]string{
		"memory.events": "oom 0\noom_kill 0\n", "memory.oom.group": "1\n", "memory.max": "268435456\n", "memory.current": "1000000\n",
	} {
		require.NoError(t, os.WriteFile(filepath.Join(cgroup, name), []byte(content), 0o644))
	}
	s.inNamespaces(0, "mount --bind cgroup /sys/fs/cgroup")
	s.serve()
	s.attach()
	bystander := s.spawn("mkfifo go; cat go")
	hog := s.spawn(`sh -c 'x=$(head -c 30000000 /dev/zero | tr "\0" x); echo full; sleep 600; :' || exit 2`)
	s.awaitOutput(hog, "full")
	require.NoError(t, os.WriteFile(filepath.Join(cgroup, "memory.current"), []byte("268000000\n"), 0o644))
	require.Equal(t, new(2), s.wait(hog).requireEnd(t, wire.Failed, "oom_killed").Command.ExitCode)

	// Memory stays short, but killing these would give none back.
	s.sh(": > go")
	s.wait(bystander).requireEnd(t, wire.OK, "")
}

func TestCommandsAreTheOOMKillersFirstChoice(t *testing.T) {
	s := attached(t)
	require.Equal(t, "1000\n", s.sh("cat /proc/self/oom_score_adj"))
	own, err := os.ReadFile("/proc/self/oom_score_adj")
	require.NoError(t, err)
	runners, err := os.ReadFile(fmt.Sprintf("/proc/%d/oom_score_adj", s.cmd.Process.Pid))
	require.NoError(t, err)
	require.Equal(t, own, runners)
}

func (s *sandbox) kibibytes(field string) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.cmd.Process.Pid))
	require.NoError(s.t, err)
	n, err := strconv.Atoi(string(regexp.MustCompile(field + `:\s*(\d+)`).FindSubmatch(status)[1]))
	require.NoError(s.t, err)
	return n
}

func (s *sandbox) descriptors() int {
	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", s.cmd.Process.Pid))
	require.NoError(s.t, err)
	return len(open)
}

func TestMemoryAndDescriptorsStayFlat(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	binary := filepath.Join(s.dir, "lullwake-runner")
	out, err := exec.Command("go", "build", "-buildvcs=false", "-o", binary, "../../cmd/lullwake-runner").CombinedOutput()
	require.NoError(t, err, "%s", out)
	s.prepare = func(cmd *exec.Cmd) { cmd.Path = binary }
	s.serve()
	s.attach()
	s.file(wire.File{Op: wire.FileList})
	t.Logf("idle %d KiB, of which %d KiB is not the program's file", s.kibibytes("VmRSS"), s.kibibytes("RssAnon"))
	descriptors := s.descriptors()
	for range 100 {
		s.exec(&wire.Exec{Argv: []string{"cat"}, Stdin: []byte("hi")})
	}
	t.Logf("after 100 commands %d KiB", s.kibibytes("VmRSS"))
	require.Less(t, s.kibibytes("VmRSS"), 20<<10)

	s.roundTrip(100 << 20)
	s.sh("head -c 30000000 /dev/zero")
	t.Logf("peak %d KiB", s.kibibytes("VmHWM"))
	require.Less(t, s.kibibytes("VmHWM"), 48<<10)
	eventually(t, "all descriptors are closed", func() bool { return s.descriptors() <= descriptors })
}
