package volume

import "golang.org/x/sys/unix"

func bootID() []byte {
	id, _ := unix.SysctlRaw("kern.bootsessionuuid") // A system that hides it has none to tell apart.
	return id
}

func inMemory(path string) bool {
	var s unix.Statfs_t
	return unix.Statfs(path, &s) == nil && unix.ByteSliceToString(s.Fstypename[:]) == "tmpfs"
}

func mountPoints() (paths []string, err error) {
	count, err := unix.Getfsstat(nil, unix.MNT_NOWAIT)
	if err != nil {
		return nil, err
	}
	mounts := make([]unix.Statfs_t, count)
	_, err = unix.Getfsstat(mounts, unix.MNT_NOWAIT)
	for _, m := range mounts {
		paths = append(paths, unix.ByteSliceToString(m.Mntonname[:]))
	}
	return paths, err
}
