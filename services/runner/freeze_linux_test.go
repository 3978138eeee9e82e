package runner_test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/tunnel"
	"github.com/lullwake/lullwake/internal/tunnel/console"
	"github.com/lullwake/lullwake/internal/wire"
)

func stopped(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return strings.Contains(string(stat), ") T ")
}

func stoppedOf(pids []int) []int {
	return slices.DeleteFunc(slices.Clone(pids), func(pid int) bool { return !stopped(pid) })
}

func (s *sandbox) freeze() (drained bool) {
	s.t.Helper()
	drained, err := s.Freeze(s.t.Context())
	require.NoError(s.t, err)
	return drained
}

// attachFrozen is attach without the thaw.
func (s *sandbox) attachFrozen() {
	s.fence++
	var err error
	s.Client, s.welcome, err = s.hello(wire.Hello{Owner: owner, PodUID: podUID, Fence: s.fence, Setup: s.setup, KeepFrozen: true})
	require.NoError(s.t, err)
	s.results = map[string]*result{}
}

func TestFreezeStopsEveryStrayAndThawLeavesWhatItsUserStopped(t *testing.T) {
	s, neighbour := attached(t), newSandbox(t)
	neighbour.serve()
	neighbour.attach()
	neighbour.sh("sleep 100 & echo $! > pids")
	s.spawn(strays + "sleep 100")
	pids := s.pids(7)
	eventually(t, "one has stopped itself", func() bool { return len(stoppedOf(pids)) == 1 })
	byItsUser := stoppedOf(pids)

	for range 2 {
		require.True(t, s.freeze())
		require.True(t, s.freeze())
		require.Equal(t, pids, stoppedOf(pids))
		require.Empty(t, stoppedOf(neighbour.pids(1)))
		s.attachFrozen()
		require.Equal(t, pids, stoppedOf(pids))
		require.ErrorIs(t, s.Start(t.Context(), wire.Work{Key: newKey(), Exec: shell("true")}), wire.ErrQuiesced)

		earlier := s.Client
		s.attach()
		_, err := earlier.Freeze(t.Context())
		require.ErrorIs(t, err, wire.ErrFenced)
		require.Equal(t, byItsUser, stoppedOf(pids))
		s.sh("true")
	}
}

func TestFreezeCatchesWhatKeepsForking(t *testing.T) {
	s := attached(t)
	s.spawn(`while :; do (setsid sh -c 'echo $$ >> pids; exec sleep 100' &); sleep 0.005; done`)
	s.awaitFile("pids")
	for range 3 {
		s.attach()
		s.freeze()
		pids := s.pids(strings.Count(s.read("pids"), "\n"))
		require.Equal(t, pids, stoppedOf(pids))
	}
}

func TestFreezeSaysWhetherTheOutboxIsDelivered(t *testing.T) {
	s := attached(t)
	key := s.spawn("echo hello; sleep 100")
	s.awaitOutput(key, "hello")
	require.False(t, s.freeze())
	s.Ack(s.of(key).offset)
	require.True(t, s.freeze())
}

func TestTheTimeoutOfFrozenWorkStandsStill(t *testing.T) {
	s := attached(t)
	const timeout = 4 * time.Second
	key := s.begin(wire.Work{Exec: &wire.Exec{Argv: shell("echo $$ >> pids; exec sleep 100").Argv, Timeout: timeout}})
	pids := s.pids(1)
	s.freeze()
	time.Sleep(timeout)
	require.Equal(t, pids, stoppedOf(pids))
	s.attach()
	s.wait(key).requireEnd(t, wire.Timeout, "")
}

// saver takes its time over SIGTERM, and would do more if it were let run without one.
const saver = `trap 'sleep 0.1; echo $$ >> saved; exit' TERM; echo $$ >> pids; sleep 100 & wait; echo $$ >> went-on`

func TestFrozenWorkIsCancelledAloneAndTheRestSavesWhenTheRunnerStops(t *testing.T) {
	s := attachedWith(t, wire.Setup{GracePeriod: patience})
	cancelled := s.spawn(saver)
	s.pids(1)
	s.spawn(saver)
	pids := s.pids(2)
	s.freeze()
	s.attachFrozen()
	require.NoError(t, s.Retire(t.Context(), cancelled))
	s.wait(cancelled).requireEnd(t, wire.Cancelled, "")
	require.Equal(t, fmt.Sprintln(pids[0]), s.read("saved"))
	require.Equal(t, pids[1:], stoppedOf(pids))

	require.NoError(t, s.signal(syscall.SIGTERM))
	require.Equal(t, fmt.Sprintf("%d\n%d\n", pids[0], pids[1]), s.read("saved"))
	require.Empty(t, s.read("went-on"))
}

func TestAFrozenHarnessRunsOnlyToStopItsTurn(t *testing.T) {
	a := newAgent(t)
	harness := a.pids(1)
	key, x := a.deliver("ask")
	a.freeze()
	require.NoError(t, a.Cancel(t.Context(), key))
	stop := a.request(http.MethodDelete)
	require.Empty(t, stoppedOf(harness))
	stop.respond(http.StatusNoContent, "")
	x.respond(http.StatusOK, "stopped")
	a.wait(key).requireEnd(t, wire.Cancelled, "")
	eventually(t, "the harness is frozen again", func() bool { return stopped(harness[0]) })
	a.attach()
	require.Empty(t, stoppedOf(harness))
}

func TestServersAreNeitherStartedNorReplacedWhileFrozen(t *testing.T) {
	server := func(name string) wire.Server {
		return wire.Server{Name: name, Argv: shell("echo $$ >> pids; exec sleep 100").Argv}
	}
	s := attachedWith(t, wire.Setup{Servers: []wire.Server{server("a"), server("b")}})
	pids := s.pids(2)
	s.freeze()
	require.NoError(t, syscall.Kill(pids[0], syscall.SIGKILL))
	setup := s.setup
	s.setup = wire.Setup{}
	s.attachFrozen()
	time.Sleep(500 * time.Millisecond) // A crashed server is started again after 100 ms.
	require.Equal(t, pids[1:], stoppedOf(s.pids(2)))
	s.setup = setup
	s.attach()
	require.True(t, alive(s.pids(3)[2]) && alive(pids[1]))
}

func TestAShellWithJobControlSeesNoFreeze(t *testing.T) {
	s := attached(t)
	conn, err := net.Dial("unix", filepath.Join(s.dir, "sock"))
	require.NoError(t, err)
	defer conn.Close()
	terminal := &tunnel.Terminal{Name: "t", Holder: "me"}
	order := tunnel.Order{Request: tunnel.Request{Version: tunnel.Version, Terminal: terminal}, Owner: owner, PodUID: podUID}
	stream, err := tunnel.DialLink(t.Context(), conn).Open(t.Context(), order, nil)
	require.NoError(t, err)
	const lines = `sh -c 'echo $$ >> pids; exec sleep 100' | cat &
sh -c 'echo $$ >> pids; cat gate; exit 7'; echo $? > code; jobs > jobs; kill %1; exit
`
	require.NoError(t, syscall.Mkfifo(s.path("gate"), 0o600))
	require.NoError(t, console.Write(stream, console.Message{Kind: console.Data, Data: []byte(lines)}))
	pids := s.pids(2)
	for range 5 {
		s.freeze()
		require.Equal(t, pids, stoppedOf(pids))
		s.attach()
	}
	require.Empty(t, s.read("code"), "the shell took its job for stopped")
	require.NoError(t, os.WriteFile(s.path("gate"), nil, 0o600))
	var shown []byte
	for m := (console.Message{}); m.Kind != console.Exit; shown = append(shown, m.Data...) {
		m, err = console.Read(stream)
		require.NoError(t, err)
	}
	require.Equal(t, "7\n", s.read("code"))
	require.Contains(t, s.read("jobs"), "Running")
	require.NotContains(t, string(shown), "Stopped")
}

func TestAKilledRunnerLeavesNothingFrozenAfterTheSweep(t *testing.T) {
	s := attached(t)
	// An entrypoint's helper has no mark.
	s.prepare = func(cmd *exec.Cmd) { wrap(cmd, `sleep 100 2>&- & echo $! > root/workspace/pids; exec "$@"`) }
	s.restart(syscall.SIGTERM)
	s.spawn("echo $$ >> pids; exec sleep 100")
	pids := s.pids(2)
	t.Cleanup(func() { _ = syscall.Kill(pids[0], syscall.SIGKILL) })
	s.freeze()
	_ = s.signal(syscall.SIGKILL)
	require.Equal(t, pids, stoppedOf(pids))
	require.NoError(t, runnerCommand("sweep", "--root", s.root).Run())
	require.True(t, alive(pids[0]) && !stopped(pids[0]))
	requireDead(t, pids[1:])
}

func TestASpareOrFrozenRunnerIsAbandonedOnlyOnceNobodyCalls(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	const after = 3 * time.Second
	keepCalling := func() {
		for began := time.Now(); time.Since(began) < 2*after+time.Second; time.Sleep(after / 30) {
			conn, err := net.Dial("unix", filepath.Join(s.dir, "sock"))
			require.NoError(t, err)
			require.NoError(t, conn.Close())
		}
	}
	s.flags = []string{"--abandon-after", after.String()}
	s.serve()
	require.Eventually(t, func() bool {
		conn, err := net.Dial("unix", filepath.Join(s.dir, "sock"))
		return err == nil && conn.Close() == nil
	}, time.Minute, 10*time.Millisecond)
	keepCalling()
	s.attach()
	s.sh("sleep 100 & echo $! > pids")
	s.freeze()
	require.NoError(t, s.Close())
	keepCalling()
	require.NoError(t, s.awaitExit())
	requireDead(t, s.pids(1))
}
