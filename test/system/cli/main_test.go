// Package cli_test drives the lullwake binary and pkg/client against a real stack.
package cli_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

var shared = harness.Share(harness.WithConfig(`
profiles:
  default: {}
  terse:
    maxOutput: 1000
  cramped:
    maxEventSize: 16Ki
    maxFileSize: 1Ki
  brief:
    commandTimeout: 300ms
  hasty:
    limits: {commandTimeout: 100s}
  blind:
    tools: {read: deny}
  guarded:
    tools: {exec: {deny: [touch, rm]}, read: deny, write: deny}
  agent:
    harness:
      kind: command
      command: [sh, agent.sh]
`))

func TestMain(m *testing.M) { harness.Main(m) }

// A user has one session, through the binary, the Go client and the harness's probe.
type user struct {
	*testing.T
	ctx     context.Context
	stack   *harness.Stack
	probe   *harness.Session
	session *client.Session
	name    string
	// dir is the working folder of the binary.
	dir string
}

func newUser(t *testing.T) *user {
	t.Parallel()
	return userOf(t, shared.Stack(t))
}

func userOf(t *testing.T, stack *harness.Stack) *user {
	harness.Binary(t, "lullwake")
	ctx, cancel := context.WithTimeout(t.Context(), 3*harness.Patience)
	t.Cleanup(cancel)
	u := &user{T: t, ctx: ctx, stack: stack, probe: stack.NewSession(t), dir: t.TempDir()}
	u.name = u.probe.Session
	u.session = u.connect().Session(u.name)
	// A cluster has room for only so many pods.
	t.Cleanup(func() { u.probe.Result(u.probe.Send(&events.SessionClose{Force: true})) })
	return u
}

func (u *user) connect() *client.Client {
	c, err := client.Connect(u.stack.NATSURL, "default")
	require.NoError(u, err)
	u.Cleanup(c.Close)
	return c
}

func (u *user) pipe() (r, w *os.File) {
	r, w, err := os.Pipe()
	require.NoError(u, err)
	u.Cleanup(func() { _, _ = r.Close(), w.Close() })
	return r, w
}

// A run is one run of the binary.
type run struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr syncBuffer
}

func (u *user) command(args ...string) *run {
	r := &run{Cmd: exec.CommandContext(u.ctx, harness.Binary(u, "lullwake"), args...), t: u.T}
	r.Dir, r.Stdout, r.Stderr = u.dir, &r.stdout, &r.stderr
	r.Env = []string{"LULLWAKE_NATS_URL=" + u.stack.NATSURL, "HOME=" + u.dir, "GORACE=atexit_sleep_ms=0"}
	return r
}

func (u *user) exec(args ...string) *run {
	return u.command(append([]string{"exec", u.name}, args...)...)
}

// sh runs a line that must succeed, and returns its output.
func (u *user) sh(line string) string {
	u.Helper()
	return u.exec("--", line).ok()
}

func (r *run) with(stdin io.Reader) *run {
	r.Stdin = stdin
	return r
}

func (r *run) start() *run {
	r.t.Helper()
	require.NoError(r.t, r.Start())
	return r
}

// exits waits for the run to end with code, starting it if need be.
func (r *run) exits(code int) *run {
	r.t.Helper()
	if r.Process == nil {
		r.start()
	}
	err := r.Wait()
	require.Equal(r.t, code, r.ProcessState.ExitCode(), "%q: %v\n%.2000s", r.Args[1:], err, r.stderr.String())
	return r
}

func (r *run) ok() string {
	r.t.Helper()
	return r.exits(0).stdout.String()
}

func (r *run) fails(code int) string {
	r.t.Helper()
	return r.exits(code).stderr.String()
}

func (r *run) await(stream *syncBuffer, text string) *run {
	r.t.Helper()
	for deadline := time.Now().Add(harness.Patience); !strings.Contains(stream.String(), text); time.Sleep(5 * time.Millisecond) {
		require.False(r.t, time.Now().After(deadline), "%q never printed %q\nstdout: %.2000s\nstderr: %.2000s", r.Args[1:], text, &r.stdout, &r.stderr)
	}
	return r
}

func (r *run) awaitStdout(text string) *run { r.t.Helper(); return r.await(&r.stdout, text) }
func (r *run) awaitStderr(text string) *run { r.t.Helper(); return r.await(&r.stderr, text) }

func (r *run) interrupt() *run {
	r.t.Helper()
	require.NoError(r.t, r.Process.Signal(os.Interrupt))
	return r
}

type syncBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

func decode[T any](t testing.TB, text string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}

// noise is the same bytes for the same size.
func noise(size int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }

func checksum(t testing.TB, r io.Reader) string {
	t.Helper()
	sum := sha256.New()
	_, err := io.Copy(sum, r)
	require.NoError(t, err)
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// untilGo holds a command until the test makes the file "go".
const untilGo = "until [ -e go ]; do sleep 0.05; done"
