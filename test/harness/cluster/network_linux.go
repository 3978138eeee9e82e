package cluster

import (
	"errors"
	"fmt"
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
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // Never unlocked, so the thread ends with this goroutine.
		namespace, err := os.Open(string(n))
		if err == nil {
			err = errors.Join(unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET), namespace.Close())
		}
		if err != nil {
			done <- fmt.Errorf("entering the network %s: %w", n, err)
			return
		}
		done <- f()
	}()
	return <-done
}
