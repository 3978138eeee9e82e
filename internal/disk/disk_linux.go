package disk

import (
	"os"

	"golang.org/x/sys/unix"
)

// BeginSync sets the disk to work on a part of f. It promises nothing: the Sync that follows reports any failure.
func BeginSync(f *os.File, offset, length int64) {
	_ = unix.SyncFileRange(int(f.Fd()), offset, length, unix.SYNC_FILE_RANGE_WRITE)
}

// SyncVolume makes all that was written to f's file system durable. It reports the failures since f was opened.
func SyncVolume(f *os.File) error { return unix.Syncfs(int(f.Fd())) }
