package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// lock takes an exclusive lock on a folder, which the kernel frees if this process dies.
func lock(ctx context.Context, path string) (unlock func(), err error) {
	err = poll(ctx, func() (bool, error) {
		unlock, err = tryLock(path)
		return unlock != nil, err
	})
	return unlock, err
}

// tryLock returns nil if the lock is taken.
func tryLock(path string) (unlock func(), err error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	unlock = func() {
		// Closing alone would leave the lock with a child that is between fork and exec.
		_ = unix.Flock(int(dir.Fd()), unix.LOCK_UN)
		_ = dir.Close()
	}
	switch err = unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); {
	case errors.Is(err, unix.EWOULDBLOCK):
		err = nil
	case err != nil:
		err = fmt.Errorf("lock %s: %w", path, err)
	case isAt(dir, path): // The previous holder may have removed it.
		return unlock, nil
	}
	unlock()
	return nil, err
}

// isAt reports whether path still names the open file.
func isAt(file *os.File, path string) bool {
	held, err := file.Stat()
	if err != nil {
		return false
	}
	named, err := os.Stat(path)
	return err == nil && os.SameFile(held, named)
}

// poll calls done, at first often, until it holds or fails or ctx ends.
func poll(ctx context.Context, done func() (bool, error)) error {
	for pause := time.Millisecond; ctx.Err() == nil; pause = min(2*pause, 16*time.Millisecond) {
		if ok, err := done(); ok || err != nil {
			return err
		}
		time.Sleep(pause)
	}
	return ctx.Err()
}
