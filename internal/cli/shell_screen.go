package cli

import (
	"bytes"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/term"
)

const (
	// controlMask turns a character into what it gives with Ctrl.
	controlMask = 0x1f
	endOfFile   = 'D' & controlMask
	// blip is how long a connection may be down before the user is told.
	blip = time.Second
)

// A screen is the user's own terminal, or the pipes that stand in for one.
type screen struct {
	*app
	// keyboard and cooked are nil if input is not a terminal.
	keyboard *os.File
	cooked   *term.State
	midLine  atomic.Bool
	// dropped runs while the connection is down.
	dropped *time.Timer
	notes   sync.Mutex
}

// size is zero if there is no terminal to ask.
func (s *screen) size() (rows, cols uint16) {
	for _, stream := range []any{s.stdout, s.stdin} {
		if f, ok := stream.(*os.File); ok {
			if width, height, err := term.GetSize(int(f.Fd())); err == nil {
				return uint16(height), uint16(width)
			}
		}
	}
	return 0, 0
}

func (s *screen) makeRaw() (err error) {
	if isTerminal(s.stdin) {
		s.keyboard = s.stdin.(*os.File)
		s.cooked, err = term.MakeRaw(int(s.keyboard.Fd()))
	}
	return err
}

func (s *screen) restore() {
	if s.cooked != nil {
		_ = term.Restore(int(s.keyboard.Fd()), s.cooked) // fails only if the terminal has gone
	}
}

// Write shows the program's output.
func (s *screen) Write(b []byte) (int, error) {
	if len(b) > 0 {
		s.midLine.Store(b[len(b)-1] != '\n')
	}
	return s.stdout.Write(b)
}

func (s *screen) endLine() {
	if s.midLine.Swap(false) && isTerminal(s.stderr) {
		_, _ = io.WriteString(s.stderr, "\r\n")
	}
}

// notef puts a message on a line of its own, in raw mode too.
func (s *screen) notef(format string, args ...any) {
	s.notes.Lock()
	defer s.notes.Unlock()
	s.endLine()
	s.app.notef(format, args...)
	if isTerminal(s.stderr) {
		_, _ = io.WriteString(s.stderr, "\r")
	}
}

// showConnection leaves the screen alone through a blip, and while a suspend is being found out.
func (s *screen) showConnection(connected bool) {
	if !connected {
		s.dropped = time.AfterFunc(blip, func() { s.notef("the connection has dropped; reattaching") })
	} else if !s.dropped.Stop() {
		s.notef("reattached")
	}
}

// typeInto passes on input until the detach key or its end. Piped input has no such key, and its
// end is typed as Ctrl-D.
func (s *screen) typeInto(terminal io.Writer, key byte) (detach bool, err error) {
	buffer, last := make([]byte, 4<<10), byte('\n')
	for {
		n, err := s.stdin.Read(buffer)
		typed := buffer[:n]
		if s.keyboard != nil && key != 0 {
			typed, _, detach = bytes.Cut(typed, []byte{key})
		}
		if n > 0 {
			last = buffer[n-1]
		}
		if err != nil && s.keyboard == nil {
			// Within a line, the first only sends that line.
			if typed = append(typed, endOfFile); last != '\n' {
				typed = append(typed, endOfFile)
			}
		}
		if _, writeErr := terminal.Write(typed); writeErr != nil || err != nil || detach {
			return detach, errors.Join(writeErr, err)
		}
	}
}
