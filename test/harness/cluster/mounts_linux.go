package cluster

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// MountDisk makes a folder of the node a file system in memory, of size bytes. The host has no such mount.
func (n Node) MountDisk(dir string, size int64) error {
	return n.amongMounts("mounting "+dir, func() error {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		return unix.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprintf("mode=777,size=%d", size))
	})
}

// ResizeDisk fails if it holds more than size bytes.
func (n Node) ResizeDisk(dir string, size int64) error {
	return n.amongMounts("resizing "+dir, func() error { return unix.Mount("", dir, "", unix.MS_REMOUNT, fmt.Sprint("size=", size)) })
}

// UnmountDisk also removes the disks under it. Files that are open can still be read.
func (n Node) UnmountDisk(dir string) error {
	return n.amongMounts("unmounting "+dir, func() error {
		if err := unix.Unmount(dir, unix.MNT_DETACH); err != nil {
			return err
		}
		return os.Remove(dir)
	})
}

func (n Node) amongMounts(what string, f func() error) error {
	err := onOwnThread(func() error {
		// A thread that shares its root with others may not change its mounts.
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			return err
		}
		if err := join(n.proc+"/ns/mnt", unix.CLONE_NEWNS); err != nil {
			return err
		}
		return f()
	})
	if err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}
