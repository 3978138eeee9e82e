package chaos

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// sockets are copies of another process's descriptors.
type sockets []int

// connectionsOf returns the TCP connections of a process, which may have ended.
func connectionsOf(process *os.Process) (found sockets) {
	descriptors, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", process.Pid))
	_ = process.WithHandle(func(pidfd uintptr) {
		for _, descriptor := range descriptors {
			// A copy of a file could hold its lock.
			if target, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%s", process.Pid, descriptor.Name())); !strings.HasPrefix(target, "socket:") {
				continue
			}
			number, _ := strconv.Atoi(descriptor.Name())
			fd, err := unix.PidfdGetfd(int(pidfd), number, 0)
			if err != nil {
				continue
			}
			// The run's commands use no network, so any peer with an IP address is a worker.
			switch peer, _ := unix.Getpeername(fd); peer.(type) {
			case *unix.SockaddrInet4, *unix.SockaddrInet6:
				found = append(found, fd)
			default:
				_ = unix.Close(fd)
			}
		}
	})
	return found
}

func (s sockets) each(do func(fd int) error) (err error) {
	for _, fd := range s {
		err = errors.Join(err, do(fd))
	}
	return err
}

func (s sockets) close() { _ = s.each(unix.Close) }

// cut misses a connection that has ended meanwhile.
func (s sockets) cut() error {
	if err := s.each(func(fd int) error { return unix.Shutdown(fd, unix.SHUT_RDWR) }); err != nil {
		return errors.Join(errMissed, err)
	}
	return nil
}

// deafen drops every packet that comes, acknowledgements too, until hear is called.
func (s sockets) deafen() (hear func() error, err error) {
	dropAll := &unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}}
	err = s.each(func(fd int) error {
		return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, dropAll)
	})
	return func() error {
		return s.each(func(fd int) error {
			// Two stalls of one stream share a filter, which the first to end removes.
			if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DETACH_FILTER, 0); !errors.Is(err, unix.ENOENT) {
				return err
			}
			return nil
		})
	}, err
}
