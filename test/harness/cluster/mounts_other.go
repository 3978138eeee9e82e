//go:build !linux

package cluster

// MountDisk needs Linux.
func (Node) MountDisk(string, int64) error { return errNotLinux }

// ResizeDisk needs Linux.
func (Node) ResizeDisk(string, int64) error { return errNotLinux }

// UnmountDisk needs Linux.
func (Node) UnmountDisk(string) error { return errNotLinux }
