package cluster

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Inside runs f on a thread that is in the network. The sockets that f makes and the programs
// that it starts stay there. Goroutines that it starts do not.
func (n Network) Inside(f func() error) error {
	if n == "" {
		return f()
	}
	return onOwnThread(func() error {
		if err := join(string(n), unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("entering the network %s: %w", n, err)
		}
		return f()
	})
}

// NewNetwork makes an empty one. It lasts until holder is closed and no program or socket is left in it.
func NewNetwork() (_ Network, holder io.Closer, err error) {
	var namespace *os.File
	err = onOwnThread(func() (err error) {
		if err = unix.Unshare(unix.CLONE_NEWNET); err == nil {
			namespace, err = os.Open("/proc/thread-self/ns/net")
		}
		return err
	})
	if err != nil {
		return "", nil, fmt.Errorf("making a network: %w", err)
	}
	return Network(fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), namespace.Fd())), namespace, nil
}

func join(path string, kind int) error {
	namespace, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(unix.Setns(int(namespace.Fd()), kind), namespace.Close())
}

// onOwnThread runs f on a thread that ends with it.
func onOwnThread(f func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // It is never unlocked.
		if unix.Gettid() == os.Getpid() {
			// The first thread would stay, and /proc/self shows its namespaces.
			defer runtime.UnlockOSThread()
			done <- onOwnThread(f)
			return
		}
		done <- f()
	}()
	return <-done
}
