package journal

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func syncData(f *os.File) error { return unix.Fdatasync(int(f.Fd())) }

func allocate(f *os.File, size int64) error {
	for {
		switch err := unix.Fallocate(int(f.Fd()), 0, 0, size); {
		case errors.Is(err, errors.ErrUnsupported):
			return extend(f, size)
		case !errors.Is(err, unix.EINTR):
			return err
		}
	}
}

// writeSynced takes a file that was opened with O_DSYNC.
func writeSynced(f *os.File, b []byte, at int64) error {
	_, err := f.WriteAt(b, at)
	return err
}
