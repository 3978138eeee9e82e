// Package filelock takes exclusive locks that the kernel drops when their holder dies.
// A lock is held until every copy of its file, a child's included, is closed.
package filelock

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/lullwake/lullwake/internal/retry"
)

// ErrHeld says that someone else has the lock.
var ErrHeld = errors.New("the lock is held")

const orCreate = os.O_RDWR | os.O_CREATE

// Try locks the file at path, making it if need be, or returns [ErrHeld].
func Try(path string) (*os.File, error) { return try(path, orCreate) }

// Wait is Try, repeated until the lock is free or ctx ends.
func Wait(ctx context.Context, path string) (*os.File, error) { return wait(ctx, path, orCreate) }

// Folder waits for the lock of a folder that exists. No child keeps it once unlock is called.
func Folder(ctx context.Context, path string) (unlock func(), err error) {
	dir, err := wait(ctx, path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	return func() {
		// Closing alone would leave the lock with a child that is between fork and exec.
		_ = syscall.Flock(int(dir.Fd()), syscall.LOCK_UN)
		_ = dir.Close()
	}, nil
}

func wait(ctx context.Context, path string, flag int) (*os.File, error) {
	for range retry.Tries(ctx, retry.Doubling(time.Millisecond, 16*time.Millisecond)) {
		if file, err := try(path, flag); !errors.Is(err, ErrHeld) {
			return file, err
		}
	}
	return nil, fmt.Errorf("lock %s: %w: %w", path, ErrHeld, ctx.Err())
}

func try(path string, flag int) (*os.File, error) {
	file, err := os.OpenFile(path, flag, 0o600)
	if err != nil {
		return nil, err
	}
	err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if err == nil && IsAt(file, path) { // The previous holder may have removed it.
		return file, nil
	}
	_ = file.Close()
	if err == nil || errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, ErrHeld
	}
	return nil, fmt.Errorf("lock %s: %w", path, err)
}

// IsAt reports whether path still names the open file.
func IsAt(file *os.File, path string) bool {
	held, err := file.Stat()
	if err != nil {
		return false
	}
	named, err := os.Stat(path)
	return err == nil && os.SameFile(held, named)
}
