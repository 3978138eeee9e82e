// Package pty opens pseudo-terminals.
package pty

import (
	"errors"
	"io"
	"os"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// MaxLeftover is more than a pseudo-terminal holds. Past it, what is read after the program has
// ended comes from something that it left behind.
const MaxLeftover = 128 << 10

// Master is the runner's side of a pseudo-terminal.
type Master struct{ *os.File }

// Open returns a master whose reads and writes end when it is closed. The library's would block.
func Open() (Master, *os.File, error) {
	blocking, tty, err := pty.Open()
	if err != nil {
		return Master{}, nil, err
	}
	defer blocking.Close()
	// Without this, erasing takes one byte off a character that has several.
	if modes, err := unix.IoctlGetTermios(int(tty.Fd()), getModes); err == nil {
		modes.Iflag |= unix.IUTF8
		_ = unix.IoctlSetTermios(int(tty.Fd()), setModes, modes)
	}
	m, err := Master{blocking}.Dup()
	if err != nil {
		return Master{}, nil, errors.Join(err, tty.Close())
	}
	return m, tty, nil
}

// Dup returns the same master, to be closed by itself.
func (m Master) Dup() (Master, error) {
	fd, err := 0, os.ErrClosed
	m.control(func(own int) { fd, err = unix.FcntlInt(uintptr(own), unix.F_DUPFD_CLOEXEC, 0) })
	if err != nil {
		return Master{}, err
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		return Master{}, errors.Join(err, unix.Close(fd))
	}
	return Master{os.NewFile(uintptr(fd), m.Name())}, nil
}

// Readable reports whether a read would return at once.
func (m Master) Readable() (readable bool) {
	m.control(func(fd int) {
		for err := error(unix.EINTR); errors.Is(err, unix.EINTR); {
			var ready int
			ready, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			readable = ready > 0
		}
	})
	return readable
}

// control calls do unless the master is closed.
func (m Master) control(do func(fd int)) {
	if raw, err := m.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { do(int(fd)) })
	}
}

// Resize takes no notice of a zero.
func (m Master) Resize(rows, cols uint16) {
	if rows > 0 && cols > 0 {
		m.control(func(fd int) {
			_ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: cols})
		})
	}
}

// RunsJob reports whether the foreground belongs to another process group than the shell's.
func (m Master) RunsJob() (running bool) {
	m.control(func(fd int) {
		if group, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP); err == nil && group > 0 {
			session, err := unix.Getsid(group)
			// The first of a pipeline's processes, which names the group, may have ended.
			running = err != nil || session != group
		}
	})
	return running
}

// Leftover reads what is waiting, and does not wait for more.
type Leftover struct{ Master }

func (l Leftover) Read(b []byte) (n int, err error) {
	l.control(func(fd int) { n, _ = unix.Read(fd, b) })
	if n <= 0 {
		return 0, io.EOF
	}
	return n, nil
}
