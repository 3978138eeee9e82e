package runner_test

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/runner"
)

const (
	// asRunner makes the test binary the runner.
	asRunner = "LULLWAKE_TEST_AS_RUNNER"
	patience = 60 * time.Second
	owner    = "tenant/session/1"
	podUID   = "pod-1"
	// terminated is how a runner exits that is its container's first process.
	terminated = 128 + int(syscall.SIGTERM)
)

func TestMain(m *testing.M) {
	if os.Getenv(asRunner) != "" {
		os.Exit(runner.Main(os.Args[1:]))
	}
	os.Exit(m.Run())
}

func self() string {
	path, err := os.Executable()
	if err != nil {
		panic(err)
	}
	return path
}

func runnerCommand(args ...string) *exec.Cmd {
	cmd := exec.Command(self(), args...)
	cmd.Env = []string{asRunner + "=1", "PATH=" + os.Getenv("PATH"), "LULLWAKE_POD_UID=" + podUID, "FROM_IMAGE=yes", "GORACE=atexit_sleep_ms=0 halt_on_error=1"}
	return cmd
}

func wrap(cmd *exec.Cmd, script string) {
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", script, "sh"}, cmd.Args...)
}

// sandbox is a real runner process, and a worker's attachment to it.
type sandbox struct {
	*wire.Client
	t       testing.TB
	dir     string
	root    string
	flags   []string
	prepare func(*exec.Cmd)
	exited  chan struct{}
	cmd     *exec.Cmd
	fence   uint64
	setup   wire.Setup
	welcome wire.Welcome
	results map[string]*result
	// emitted holds the items of the sink's events.
	emitted []wire.OutboxItem
}

// result is all that has been received of one piece of work.
type result struct {
	wire.Outcome
	stdout, stderr []byte
	outputs        []wire.Output
	changes        []events.FileChange
	offset         uint64
}

// newSandbox does not start the runner.
func newSandbox(t testing.TB) *sandbox {
	// t.TempDir may be too long for a socket's path.
	dir, err := os.MkdirTemp("", "runner")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	return &sandbox{t: t, dir: dir, root: filepath.Join(dir, "root")}
}

func attached(t *testing.T) *sandbox { return attachedWith(t, wire.Setup{}) }

func attachedWith(t *testing.T, setup wire.Setup) *sandbox {
	t.Parallel()
	s := newSandbox(t)
	s.setup = setup
	s.serve()
	s.attach()
	return s
}

func (s *sandbox) serve() {
	cmd := runnerCommand(append([]string{"serve", "--root", s.root, "--socket", "sock"}, s.flags...)...)
	var log bytes.Buffer
	cmd.Dir, cmd.Stderr = s.dir, &log
	if s.prepare != nil {
		s.prepare(cmd)
	}
	require.NoError(s.t, cmd.Start())
	exited := make(chan struct{})
	s.cmd, s.exited = cmd, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	s.t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		<-exited
		if code := cmd.ProcessState.ExitCode(); code > 0 && code != terminated || s.t.Failed() {
			s.t.Errorf("the runner exited with %d and logged:\n%s", code, &log)
		}
	})
}

func (s *sandbox) awaitExit() error {
	select {
	case <-s.exited:
	case <-time.After(patience):
		s.t.Fatal("the runner did not exit")
	}
	if !s.cmd.ProcessState.Success() {
		return &exec.ExitError{ProcessState: s.cmd.ProcessState}
	}
	return nil
}

func (s *sandbox) signal(signal os.Signal) error {
	require.NoError(s.t, s.cmd.Process.Signal(signal))
	return s.awaitExit()
}

func (s *sandbox) restart(signal os.Signal) {
	_ = s.signal(signal)
	s.serve()
	s.attach()
}

func (s *sandbox) hello(h wire.Hello) (*wire.Client, wire.Welcome, error) {
	var conn net.Conn
	eventually(s.t, "the runner listens", func() bool {
		var err error
		conn, err = net.Dial("unix", filepath.Join(s.dir, "sock"))
		return err == nil
	})
	c, welcome, err := wire.Attach(s.t.Context(), conn, h)
	if err == nil {
		s.t.Cleanup(func() { _ = c.Close() })
	}
	return c, welcome, err
}

func (s *sandbox) attach() {
	s.fence++
	var err error
	s.Client, s.welcome, err = s.hello(wire.Hello{Owner: owner, PodUID: podUID, Fence: s.fence, Setup: s.setup, LargestOutput: wire.MaxOutputData})
	require.NoError(s.t, err)
	s.results, s.emitted = map[string]*result{}, nil
}

func newKey() string {
	b := make([]byte, 16)
	_, _ = rand.Read(b)
	return hex.EncodeToString(b)
}

func shell(line string) *wire.Exec { return &wire.Exec{Argv: []string{"sh", "-c", line}} }

func (s *sandbox) begin(w wire.Work) string {
	s.t.Helper()
	if w.Key == "" {
		w.Key = newKey()
	}
	require.NoError(s.t, s.Start(s.t.Context(), w))
	return w.Key
}

func (s *sandbox) spawn(line string) string { return s.begin(wire.Work{Exec: shell(line)}) }

func (s *sandbox) of(key string) *result {
	if s.results[key] == nil {
		s.results[key] = &result{}
	}
	return s.results[key]
}

// next takes one record, and holds it to the promises about order.
func (s *sandbox) next() wire.OutboxItem {
	s.t.Helper()
	select {
	case record, ok := <-s.Outbox():
		require.True(s.t, ok, "the attachment ended: %v", s.Err())
		r := s.of(record.Key)
		require.Empty(s.t, r.Outcome.Outcome, "a record after the outcome")
		r.offset = record.Offset
		if record.Event != nil {
			s.emitted = append(s.emitted, record)
			return record
		}
		if record.Change != nil {
			require.EqualValues(s.t, len(r.changes), record.Change.Index)
			r.changes = append(r.changes, *record.Change)
			return record
		}
		if record.Outcome != nil {
			r.Outcome = *record.Outcome
			return record
		}
		stream := &r.stdout
		if record.Output.Stderr {
			stream = &r.stderr
		}
		require.EqualValues(s.t, len(*stream), record.Output.Offset)
		*stream, r.outputs = append(*stream, record.Output.Data...), append(r.outputs, *record.Output)
		return record
	case <-time.After(patience):
		s.t.Fatal("no record came")
		return wire.OutboxItem{}
	}
}

// peek waits for key's outcome and acknowledges nothing.
func (s *sandbox) peek(key string) *result {
	s.t.Helper()
	for s.of(key).Outcome.Outcome == "" {
		s.next()
	}
	return s.of(key)
}

// wait waits for key's outcome, acknowledging as it goes.
func (s *sandbox) wait(key string) *result {
	s.t.Helper()
	for s.of(key).Outcome.Outcome == "" {
		s.Ack(s.next().Offset)
	}
	return s.of(key)
}

func (s *sandbox) awaitOutput(key, want string) {
	s.t.Helper()
	for !bytes.Contains(s.of(key).stdout, []byte(want)) {
		require.Empty(s.t, s.of(key).Outcome.Outcome, "it ended first: %s", s.of(key).stderr)
		s.next()
	}
}

func (s *sandbox) exec(e *wire.Exec) *result { return s.wait(s.begin(wire.Work{Exec: e})) }
func (s *sandbox) file(f wire.File) *result  { return s.wait(s.begin(wire.Work{File: &f})) }

// sh runs a line that must succeed, and returns its output.
func (s *sandbox) sh(line string) string {
	s.t.Helper()
	r := s.exec(shell(line))
	require.Equal(s.t, wire.OK, r.Outcome.Outcome, "%s: %s %s", line, r.Message, r.stderr)
	return string(r.stdout)
}

func (s *sandbox) path(name string) string { return filepath.Join(s.root, "workspace", name) }

func (s *sandbox) read(name string) string {
	b, _ := os.ReadFile(s.path(name))
	return string(b)
}

func (s *sandbox) awaitFile(name string) {
	s.t.Helper()
	eventually(s.t, name+" exists", func() bool { _, err := os.Stat(s.path(name)); return err == nil })
}

// pids waits until the file "pids" has n lines.
func (s *sandbox) pids(n int) (pids []int) {
	s.t.Helper()
	eventually(s.t, "the processes have started", func() bool { return strings.Count(s.read("pids"), "\n") == n })
	for field := range strings.FieldsSeq(s.read("pids")) {
		pid, err := strconv.Atoi(field)
		require.NoError(s.t, err)
		pids = append(pids, pid)
	}
	return pids
}

// alive is false of a zombie, which may wait for good under an init that does not reap.
func alive(pid int) bool {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	return syscall.Kill(pid, 0) == nil && !bytes.Contains(stat, []byte(") Z "))
}

func requireDead(t testing.TB, pids []int) {
	t.Helper()
	for i, pid := range pids {
		require.False(t, alive(pid), "process %d of %d is alive", i+1, len(pids))
	}
}

func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(2 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "gave up waiting until %s", what)
	}
}

func requireFailure(t testing.TB, reason string, err error) {
	t.Helper()
	var f *wire.Failure
	require.ErrorAs(t, err, &f)
	require.Equal(t, reason, f.Reason, f.Message)
}

func (r *result) requireEnd(t testing.TB, outcome, reason string) *result {
	t.Helper()
	require.Equal(t, outcome+" "+reason, r.Outcome.Outcome+" "+r.Reason, "%s %s", r.Message, r.stderr)
	return r
}
