package tunnel

import (
	"errors"
	"io"
	"os"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/lullwake/lullwake/internal/tunnel"
)

// master is the runner's side of a pseudo-terminal.
type master struct{ *os.File }

// openPTY returns a master whose reads and writes end when it is closed. The library's would block.
func openPTY() (master, *os.File, error) {
	blocking, tty, err := pty.Open()
	if err != nil {
		return master{}, nil, err
	}
	defer blocking.Close()
	// Without this, erasing takes one byte off a character that has several.
	if modes, err := unix.IoctlGetTermios(int(tty.Fd()), getModes); err == nil {
		modes.Iflag |= unix.IUTF8
		_ = unix.IoctlSetTermios(int(tty.Fd()), setModes, modes)
	}
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return master{}, nil, errors.Join(err, tty.Close())
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		return master{}, nil, errors.Join(err, unix.Close(fd), tty.Close())
	}
	return master{os.NewFile(uintptr(fd), blocking.Name())}, tty, nil
}

// control calls do unless the master is closed.
func (m master) control(do func(fd int)) {
	if raw, err := m.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { do(int(fd)) })
	}
}

func (m master) resize(size tunnel.Size) {
	if size.Rows > 0 && size.Cols > 0 {
		m.control(func(fd int) {
			_ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Cols})
		})
	}
}

// runsJob reports whether the foreground belongs to another process group than the shell's.
func (m master) runsJob() (running bool) {
	m.control(func(fd int) {
		if group, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP); err == nil && group > 0 {
			session, err := unix.Getsid(group)
			// The first of a pipeline's processes, which names the group, may have ended.
			running = err != nil || session != group
		}
	})
	return running
}

// leftover reads what is waiting, and does not wait for more.
type leftover struct{ master }

func (l leftover) Read(b []byte) (n int, err error) {
	l.control(func(fd int) { n, _ = unix.Read(fd, b) })
	if n <= 0 {
		return 0, io.EOF
	}
	return n, nil
}
