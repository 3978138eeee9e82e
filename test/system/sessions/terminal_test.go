package sessions

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/tunnel/console"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// watched is a terminal and all that it has shown.
type watched struct {
	*client.Terminal
	v     *visitor
	ended chan error

	mu    sync.Mutex
	shown strings.Builder
}

func (v *visitor) terminal(o client.TerminalOptions) *watched {
	v.t.Helper()
	terminal, err := v.session.Terminal(v.ctx, o)
	require.NoError(v.t, err)
	v.t.Cleanup(func() { _ = terminal.Close() })
	w := &watched{Terminal: terminal, v: v, ended: make(chan error, 1)}
	go func() {
		_, err := io.Copy(showing{w}, terminal)
		w.ended <- err
	}()
	return w
}

type showing struct{ *watched }

func (s showing) Write(b []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.shown.Write(b)
}

func (w *watched) text() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.shown.String()
}

func (w *watched) typeIn(text string) {
	w.v.t.Helper()
	_, err := io.WriteString(w, text)
	require.NoError(w.v.t, err)
}

func (w *watched) await(text string) {
	w.v.t.Helper()
	w.v.Await(fmt.Sprintf("%q on the terminal", text), func() bool { return strings.Contains(w.text(), text) })
}

func (w *watched) end() error {
	w.v.t.Helper()
	w.v.Await("the terminal to end", func() bool { return len(w.ended) > 0 })
	return <-w.ended
}

func TestTerminalsAreReattachedByNameAndHungUp(t *testing.T) {
	v := visiting(t)
	first := v.terminal(client.TerminalOptions{Name: "work", Env: map[string]string{"WHO": "me"}})
	first.typeIn("echo $$ > pid; echo $WHO@$LULLWAKE_SESSION\n")
	first.await("me@" + v.Session.Session)

	second := v.terminal(client.TerminalOptions{Name: "work"})
	require.ErrorIs(t, first.end(), client.ErrTerminalTaken)
	second.await("me@" + v.Session.Session)

	// With nobody attached, output is not held up, and the end of it is kept.
	second.typeIn("until [ -e go ]; do sleep 0.05; done; seq 100000; touch printed\n")
	require.NoError(t, second.Detach())
	v.Run("touch go; until [ -e printed ]; do sleep 0.05; done")
	third := v.terminal(client.TerminalOptions{Name: "work"})
	third.await("\n100000\r\n")
	assert.InDelta(t, console.MaxOutput, len(third.text()), 64<<10)

	third.typeIn("trap '' HUP TERM; echo st''ubborn; while :; do sleep 1; done\n")
	third.await("stubborn")
	require.NoError(t, third.Close())
	v.Run("while kill -0 $(cat pid); do sleep 0.05; done")

	_, err := v.session.Terminal(v.ctx, client.TerminalOptions{Command: events.Command{Argv: []string{"no-such-program"}}})
	require.ErrorIs(t, err, client.ErrTerminalNotStarted)
	require.ErrorContains(t, err, "no-such-program")
}

func TestTerminalsKeepASessionAwakeOnlyInUse(t *testing.T) {
	v := visiting(t)
	w := v.terminal(client.TerminalOptions{})
	w.typeIn("echo st''arted; sh -c 'until [ -e go ]; do sleep 0.2; done'\n")
	w.await("started")
	v.openIdling(shortIdle)
	time.Sleep(2 * shortIdle)
	v.requireNeverSlept()

	v.Run("touch go")
	err := w.end()
	require.ErrorIs(t, err, client.ErrTerminalGone)
	require.ErrorContains(t, err, "suspended")
	_, known := w.ExitCode()
	require.False(t, known)
	v.AwaitState(events.StateSuspended)

	w = v.terminal(client.TerminalOptions{Command: shell("ls go; exit 3")})
	require.NoError(t, w.end())
	code, _ := w.ExitCode()
	require.Equal(t, 3, code)
	require.Contains(t, w.text(), "go")
}

func TestTunnelsAndAKilledWorker(t *testing.T) {
	t.Parallel()
	v := newVisitor(t, harness.Start(t, harness.OwnNATS(), harness.WithConfig(tunnelProfiles), quickRecovery)).withSite()
	cut := v.dial(v.mirror)
	var reattached atomic.Int32
	w := v.terminal(client.TerminalOptions{
		Command: shell("stty raw -echo; echo ready; cat"),
		OnConnection: func(connected bool) {
			if connected {
				reattached.Add(1)
			}
		},
	})
	w.await("ready\n")

	// Typing goes on all the while, so input and output are both in flight at each blow.
	var typed strings.Builder
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for i := 0; ; i++ {
			select {
			case <-stop:
				return
			case <-time.After(time.Millisecond):
				fmt.Fprintf(io.MultiWriter(&typed, w), "%0200d\n", i)
			}
		}
	}()
	flowing := func() {
		before := len(w.text())
		v.Await("more output", func() bool { return len(w.text()) > before+console.MaxInput*2 })
	}
	flowing()
	v.stack.Worker.Kill()
	_, err := io.ReadAll(cut)
	require.ErrorContains(t, err, "no worker")
	v.stack.Worker.Start()
	flowing()
	v.stack.NATS.Kill()
	v.stack.NATS.Start()
	flowing()
	close(stop)
	<-stopped
	w.typeIn("the end")
	w.await("the end")
	require.True(t, w.text() == "ready\n"+typed.String()+"the end", "%d bytes were typed and %d shown", typed.Len(), len(w.text()))
	require.GreaterOrEqual(t, reattached.Load(), int32(2))

	got, err := mirrored(v.dial(v.mirror), []byte("again"))
	require.NoError(t, err)
	require.Equal(t, "again", string(got))
}
