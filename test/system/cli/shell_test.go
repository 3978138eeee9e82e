package cli_test

import (
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/term"
)

// A seat is a run of lullwake on a real terminal, whose screen is the run's stdout.
type seat struct {
	*run
	keyboard, tty *os.File
	before        *term.State
}

func (u *user) shell(args ...string) *seat {
	return u.seated(u.command(append([]string{"shell", u.name}, args...)...))
}

func (u *user) seated(r *run) *seat {
	keyboard, tty, err := pty.Open()
	require.NoError(u, err)
	u.Cleanup(func() { _, _ = tty.Close(), keyboard.Close() })
	s := &seat{run: r, keyboard: keyboard, tty: tty}
	s.resize(30, 100)
	s.before = s.mode()
	s.Stdin, s.Stdout, s.Stderr = tty, tty, tty
	s.Env = append(s.Env, "TERM=vt100")
	s.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	s.start()
	go func() { _, _ = io.Copy(&s.stdout, keyboard) }()
	return s
}

func (s *seat) mode() *term.State {
	state, err := term.GetState(int(s.keyboard.Fd()))
	require.NoError(s.t, err)
	return state
}

func (s *seat) resize(rows, cols uint16) {
	require.NoError(s.t, pty.Setsize(s.keyboard, &pty.Winsize{Rows: rows, Cols: cols}))
}

// press types keys, and waits for the screen to show a text.
func (s *seat) press(keys, shown string) {
	s.t.Helper()
	_, err := s.keyboard.WriteString(keys)
	require.NoError(s.t, err)
	s.awaitStdout(shown)
}

func (s *seat) leaves(code int) {
	s.t.Helper()
	s.exits(code)
	require.Equal(s.t, s.before, s.mode(), "the terminal's mode is restored")
}

func TestShellIsARealTerminal(t *testing.T) {
	u := newUser(t)
	s := u.shell()
	s.press("echo $TERM $(stty size)\n", "vt100 30 100")
	s.resize(41, 121)
	s.press(`until [ "$(stty size)" = "41 121" ]; do sleep 0.05; done; echo re''sized`+"\r", "resized")
	s.press("sh -c 'echo asl''eep; exec sleep 600'\r", "asleep")
	s.press("\x03", "^C")
	s.press("echo status $?; exit 7\r", "status 130")
	s.leaves(7)
}

func TestShellDetachesAndEndsWithASuspend(t *testing.T) {
	u := newUser(t)
	s := u.shell()
	s.press("kept=yes; echo re''ady\n", "ready")
	s.press("\x1d", "'\r\n")
	s.awaitStdout("detached; return with 'lullwake shell " + u.name + " --name ")
	s.leaves(0)
	_, name, _ := strings.Cut(s.stdout.String(), "--name ")

	s = u.shell("--name", name[:8], "--detach-key", "none")
	s.awaitStdout("ready")
	s.press("echo kept $kept\r", "kept yes")
	u.command("suspend", u.name).ok()
	s.awaitStdout("the terminal is gone: the session was suspended")
	s.leaves(123)
}

func TestShellWithoutATerminal(t *testing.T) {
	u := newUser(t)
	shell := func(args ...string) *run { return u.command(append([]string{"shell", u.name}, args...)...) }
	assert.Contains(t, shell("--", "tr", "a-z", "A-Z").with(strings.NewReader("no newline")).ok(), "NO NEWLINE")
	assert.Equal(t, 100000, strings.Count(shell("--", "seq 100000").ok(), "\r\n"))
	assert.Contains(t, shell("--cwd", "nowhere").fails(126), "nowhere")
	assert.Contains(t, shell("--name", "a b").fails(125), `"a b" must be`)
	assert.Contains(t, shell("--detach-key", "q").fails(125), "like ctrl-]")
	assert.Contains(t, shell("ls").fails(125), "put --")
	u.command("close", u.name).ok()
	assert.Contains(t, shell().fails(122), "session_closed")
}
