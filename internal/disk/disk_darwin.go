package disk

import (
	"os"

	"golang.org/x/sys/unix"
)

// BeginSync does nothing, since macOS has no such call.
func BeginSync(*os.File, int64, int64) {}

// SyncVolume makes all that was written to f's file system durable.
func SyncVolume(f *os.File) error {
	if err := unix.Sync(); err != nil {
		return err
	}
	// This also empties the drive's own cache.
	return f.Sync()
}
