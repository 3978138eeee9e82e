package runner_test

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/wire"
)

func (s *sandbox) quiesce() bool {
	quiesced, err := s.Quiesce(s.t.Context())
	require.NoError(s.t, err)
	return quiesced
}

func TestWorkStartsOnceAndOutlivesItsWorker(t *testing.T) {
	s := attached(t)
	w := wire.Work{Key: newKey(), Exec: shell("mkfifo go; echo x >> f; echo early; cat go; echo done; touch ended")}
	s.begin(w)
	s.begin(w)
	s.awaitOutput(w.Key, "early")
	require.NoError(t, s.Close())
	require.NoError(t, os.WriteFile(s.path("go"), nil, 0))
	s.awaitFile("ended")

	s.attach()
	require.Equal(t, []string{w.Key}, s.welcome.Known)
	s.begin(w)
	require.Equal(t, "early\ndone\n", string(s.peek(w.Key).requireEnd(t, wire.OK, "").stdout))
	s.begin(w)
	s.Ack(s.of(w.Key).offset)
	require.True(t, s.quiesce())
	require.Equal(t, "x\n", s.read("f"))

	s.restart(syscall.SIGKILL)
	require.Empty(t, s.welcome.Known, "acknowledged work is forgotten")
}

func TestRestart(t *testing.T) {
	for signal, reason := range map[syscall.Signal]string{syscall.SIGKILL: "sandbox_died", syscall.SIGTERM: "sandbox_stopped"} {
		t.Run(signal.String(), func(t *testing.T) {
			s := attached(t)
			s.sh("sleep 100 & echo $! >> pids")
			finished := s.spawn("echo whole")
			before := *s.peek(finished)
			cut := wire.Work{Key: newKey(), Exec: shell("trap '' TERM; echo x >> f; echo $$ >> pids; echo part; exec sleep 100")}
			s.awaitOutput(s.begin(cut), "part")
			first, pids := s.welcome, s.pids(2)
			require.True(t, first.WorkspaceEmpty)

			if err := s.signal(signal); signal == syscall.SIGTERM {
				require.NoError(t, err)
				requireDead(t, pids)
			}
			s.serve()
			_, _, err := s.hello(wire.Hello{Owner: owner, PodUID: podUID, Fence: s.fence})
			require.ErrorIs(t, err, wire.ErrFenced)
			_, _, err = s.hello(wire.Hello{Owner: "other", PodUID: podUID, Fence: 99})
			require.ErrorIs(t, err, wire.ErrWrongOwner)
			s.attach()
			requireDead(t, pids)

			require.Equal(t, first.Journal, s.welcome.Journal)
			require.True(t, s.welcome.WorkspaceEmpty)
			require.ElementsMatch(t, []string{finished, cut.Key}, s.welcome.Known)
			s.begin(cut)
			require.Equal(t, before, *s.peek(finished))
			r := s.wait(cut.Key).requireEnd(t, wire.Lost, reason)
			require.Equal(t, "part\n", string(r.stdout))
			require.EqualValues(t, 5, r.Command.StdoutBytes)
			require.Nil(t, r.Command.ExitCode)
			require.Equal(t, "x\n", s.sh("cat f"))
		})
	}
}

func TestKillsDuringOutputChangeNoRecord(t *testing.T) {
	s := attached(t)
	for round := range 5 {
		key := s.spawn("yes")
		var sent []wire.OutboxItem
		for range 1 + round { // The outbox holds six of the largest.
			sent = append(sent, s.next())
		}
		s.restart(syscall.SIGKILL)
		for _, record := range sent {
			require.Equal(t, record, s.next())
		}
		r := s.wait(key).requireEnd(t, wire.Lost, "sandbox_died")
		require.EqualValues(t, len(r.stdout), r.Command.StdoutBytes)
	}
}

func TestRemovedJournalIsNoticed(t *testing.T) {
	s := attached(t)
	s.sh("touch kept; rm -r ../journal")
	s.file(wire.File{Op: wire.FileWrite, Path: "f"}).requireEnd(t, wire.OK, "")
	first := s.welcome
	s.restart(syscall.SIGTERM)
	require.NotEqual(t, first.Journal, s.welcome.Journal)
	require.False(t, s.welcome.WorkspaceEmpty)
}

func TestKilledRunnersCommandsAreFoundWithoutItsJournal(t *testing.T) {
	s := attached(t)
	s.sh("sleep 100 & echo $! > pids; rm -r ../journal")
	s.restart(syscall.SIGKILL)
	requireDead(t, s.pids(1))
}

func TestSweep(t *testing.T) {
	s := attached(t)
	s.sh("trap '' TERM; sleep 100 & echo $! > pids")
	pids := s.pids(1)
	out, err := runnerCommand("sweep", "--root", s.root).CombinedOutput()
	require.Error(t, err)
	require.Contains(t, string(out), "another runner is using")
	require.Error(t, s.signal(syscall.SIGKILL))
	require.True(t, alive(pids[0]))

	require.NoError(t, runnerCommand("sweep", "--root", s.root).Run())
	requireDead(t, pids)
}

func TestSocketOutlastsTheCommands(t *testing.T) {
	s := attached(t)
	s.sh("trap '' TERM; sleep 100 & echo $! > pids")
	pids := s.pids(1)
	require.NoError(t, s.cmd.Process.Signal(syscall.SIGTERM))
	eventually(t, "the socket is gone", func() bool { _, err := os.Lstat(filepath.Join(s.dir, "sock")); return err != nil })
	requireDead(t, pids)
	require.NoError(t, s.awaitExit())
}

func TestWakingWithAFileForAWorkspace(t *testing.T) {
	s := attached(t)
	s.sh(`rm -r "$HOME"; touch "$HOME"`)
	s.restart(syscall.SIGTERM)
	s.exec(shell("true")).requireEnd(t, wire.Failed, "not_directory")
	s.exec(&wire.Exec{Argv: []string{"rm", "workspace"}, Dir: s.root}).requireEnd(t, wire.OK, "")
	s.sh("true")
}

func TestFencing(t *testing.T) {
	s := attached(t)
	key := s.spawn("echo hi")
	old, offset := s.Client, s.peek(key).offset
	for want, h := range map[error]wire.Hello{
		wire.ErrFenced:     {Owner: owner, PodUID: podUID, Fence: 1},
		wire.ErrWrongOwner: {Owner: "other", PodUID: podUID, Fence: 9},
		wire.ErrWrongPod:   {Owner: owner, PodUID: "pod-2", Fence: 9},
	} {
		_, _, err := s.hello(h)
		require.ErrorIs(t, err, want)
	}
	require.False(t, s.quiesce(), "a refused hello leaves the attachment alone")

	s.attach()
	old.Ack(offset)
	require.ErrorIs(t, old.Start(t.Context(), wire.Work{Key: newKey(), Exec: shell("touch late")}), wire.ErrFenced)
	require.ErrorIs(t, old.Err(), wire.ErrFenced)
	s.attach()
	require.Equal(t, []string{key}, s.welcome.Known)
	require.Equal(t, "hi\n", string(s.wait(key).stdout))
	require.NoFileExists(t, s.path("late"))
}

func TestQuiesce(t *testing.T) {
	s := attached(t)
	key := s.spawn("sleep 100")
	require.False(t, s.quiesce(), "work is running")
	require.NoError(t, s.Cancel(t.Context(), key))
	offset := s.peek(key).offset
	require.False(t, s.quiesce(), "an outcome is not acknowledged")
	s.Ack(offset)
	require.True(t, s.quiesce())
	require.ErrorIs(t, s.Start(t.Context(), wire.Work{Key: newKey(), Exec: shell("true")}), wire.ErrQuiesced)
	require.True(t, s.quiesce())

	s.attach()
	s.sh("true")
}

// fillOutbox reads without acknowledging until a command that writes without end must wait.
func (s *sandbox) fillOutbox(key string) {
	for len(s.of(key).stdout) < 3<<20-2*wire.MaxOutputData {
		s.next()
	}
}

func TestFullOutboxBlocksTheCommandAndLosesNothing(t *testing.T) {
	s := attached(t)
	key := s.spawn("seq 3000000 | tee copy; touch ended")
	s.fillOutbox(key)
	require.Equal(t, "also\n", string(s.peek(s.spawn("echo also")).stdout), "other work still ends")
	require.NoFileExists(t, s.path("ended"))

	s.Ack(s.of(key).offset)
	out := s.wait(key).requireEnd(t, wire.OK, "").stdout
	require.True(t, string(out) == s.read("copy"))
	info, err := os.Stat(filepath.Join(s.root, "journal", "log"))
	require.NoError(t, err)
	require.Less(t, info.Size(), int64(9<<20))
}

func TestFullOutboxStillTimesOutAndCancels(t *testing.T) {
	s := attached(t)
	cancelled := s.spawn("yes")
	s.fillOutbox(cancelled)
	timed := s.begin(wire.Work{Exec: &wire.Exec{Argv: []string{"yes"}, Timeout: 300 * time.Millisecond}})
	s.peek(timed).requireEnd(t, wire.Timeout, "")
	require.NoError(t, s.Cancel(t.Context(), cancelled))
	r := s.peek(cancelled).requireEnd(t, wire.Cancelled, "")
	require.False(t, r.Command.Truncated)
	require.Less(t, len(r.stdout), 4<<20)
}

func TestOneRunnerPerRoot(t *testing.T) {
	s := attached(t)
	out, err := runnerCommand("serve", "--root", s.root, "--socket", filepath.Join(s.dir, "sock")).CombinedOutput()
	require.Error(t, err)
	require.Contains(t, string(out), "another runner is using")
	s.attach()

	// A successor waits for one that is stopping.
	s.awaitOutput(s.spawn("trap '' TERM; echo ready; sleep 100"), "ready")
	require.NoError(t, s.cmd.Process.Signal(syscall.SIGTERM))
	predecessor := s.exited
	s.serve()
	<-predecessor
	s.attach()
	require.Len(t, s.welcome.Known, 1)
}

func TestAbandonedRunnerStops(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.flags = []string{"--abandon-after", "3s"}
	s.serve()
	s.attach()
	s.sh("sleep 100 & echo $! > pids; sleep 5")
	require.NoError(t, s.Close())
	require.NoError(t, s.awaitExit())
	requireDead(t, s.pids(1))
}

func TestRunnerStopsWhenItsRootIsDeleted(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.flags = []string{"--abandon-after", "1h"}
	s.serve()
	s.attach()
	s.sh("sleep 100 & echo $! > pids")
	pids := s.pids(1)
	require.NoError(t, os.RemoveAll(s.root))
	require.NoError(t, s.awaitExit())
	requireDead(t, pids)
	require.NoDirExists(t, s.root)
}

func TestInstallAndAttach(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.dir = filepath.Join(s.dir, strings.Repeat("too-long-for-a-socket-", 6))
	require.NoError(t, runnerCommand("install", s.dir).Run())
	s.prepare = func(cmd *exec.Cmd) { cmd.Path = filepath.Join(s.dir, "lullwake-runner") }

	attach := runnerCommand("attach", "--socket", "sock")
	attach.Dir = s.dir
	in, err := attach.StdinPipe()
	require.NoError(t, err)
	out, err := attach.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, attach.Start())
	s.serve()
	s.Client, _, err = wire.Attach(t.Context(), struct {
		io.Reader
		io.WriteCloser
	}{out, in}, wire.Hello{Owner: owner, PodUID: podUID, Fence: 1})
	require.NoError(t, err)
	s.results = map[string]*result{}
	require.Equal(t, "hi\n", s.sh("echo hi"))
	require.NoError(t, runnerCommand("install", s.dir).Run(), "over a copy that is running")
	require.NoError(t, s.Close())
	require.NoError(t, attach.Wait())
}

func TestBadArguments(t *testing.T) {
	t.Parallel()
	for want, args := range map[string][]string{
		"Usage":               {"install"},
		"unknown command":     {"sleep"},
		"not defined":         {"attach", "--root", "x"},
		"give a relative one": {"serve", "--root", t.TempDir(), "--socket", filepath.Join(t.TempDir(), strings.Repeat("x", 120))},
	} {
		out, err := runnerCommand(args...).CombinedOutput()
		require.Error(t, err)
		require.True(t, bytes.Contains(out, []byte(want)), "%s", out)
	}
}
