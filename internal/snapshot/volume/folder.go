package volume

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lullwake/lullwake/internal/snapshot"
)

// The owner's permissions.
const mayRead, mayList, mayChange = 0o400, 0o500, 0o700

var (
	self  = uint32(os.Geteuid())
	types = map[uint32]snapshot.Type{unix.S_IFDIR: snapshot.Folder, unix.S_IFREG: snapshot.File, unix.S_IFLNK: snapshot.Symlink, unix.S_IFIFO: snapshot.FIFO}
)

// folder is an open one. Unlike an [os.Root] it follows no symlink, and can move things to another.
type folder struct {
	file *os.File
	fd   int
}

// traits are what can be changed of a thing in place. Its type is zero for a socket or a device.
type traits struct {
	Type    snapshot.Type `json:"type"`
	Mode    uint32        `json:"mode"`
	Seconds int64         `json:"seconds"`
	Nanos   int64         `json:"nanos"`
}

func traitsOf(e snapshot.Entry) traits {
	t := traits{e.Type, e.Mode, e.Modified.Unix(), int64(e.Modified.Nanosecond())}
	if t.Type == snapshot.Symlink {
		t.Mode = 0o777 // Linux has no other.
	}
	return t
}

func (t traits) modified() time.Time { return time.Unix(t.Seconds, t.Nanos) }

// node is what the system says of a name.
type node struct {
	traits
	size         int64
	inode, links uint64
	changed      time.Time
	// ours says that this process may change its traits.
	ours bool
}

func nodeOf(s *unix.Stat_t) node {
	mode := uint32(s.Mode)                                                                                               //nolint:unconvert // It is narrower on macOS.
	n := node{inode: s.Ino, links: uint64(s.Nlink), changed: time.Unix(s.Ctim.Unix()), ours: self == 0 || s.Uid == self} //nolint:unconvert // So is this.
	n.traits = traitsOf(snapshot.Entry{Type: types[mode&unix.S_IFMT], Mode: mode & 0o7777, Modified: time.Unix(s.Mtim.Unix())})
	if n.Type == snapshot.File {
		n.size = s.Size
	}
	return n
}

// uninterrupted repeats a call that a signal cuts short, as it may on a network's file system.
func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

func openFolder(path string) (folder, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return folder{}, err
	}
	return folder{f, int(f.Fd())}, nil
}

func (f folder) close() { _ = f.file.Close() }

func (f folder) open(name string, flag int) (*os.File, error) {
	var fd int
	if err := uninterrupted(func() (err error) {
		fd, err = unix.Openat(f.fd, name, flag|unix.O_NOFOLLOW|unix.O_CLOEXEC|unix.O_NOCTTY, 0o600)
		return err
	}); err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

func (f folder) enter(name string) (folder, error) {
	file, err := f.open(name, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return folder{}, err
	}
	return folder{file, int(file.Fd())}, nil
}

// make makes a folder, and enters it.
func (f folder) make(name string) (folder, error) {
	if err := uninterrupted(func() error { return unix.Mkdirat(f.fd, name, mayChange) }); err != nil {
		return folder{}, err
	}
	return f.enter(name)
}

// names lists the folder once, in the order of a tree.
func (f folder) names() ([]string, error) {
	names, err := f.file.Readdirnames(0)
	slices.Sort(names)
	return names, err
}

func (f folder) stat(name string) (node, error) {
	var s unix.Stat_t
	if err := uninterrupted(func() error { return unix.Fstatat(f.fd, name, &s, unix.AT_SYMLINK_NOFOLLOW) }); err != nil {
		return node{}, err
	}
	return nodeOf(&s), nil
}

// has reports whether something has that name.
func (f folder) has(name string) (bool, error) {
	_, err := f.stat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func (f folder) target(name string) (string, error) {
	var (
		buffer [snapshot.MaxTarget + 1]byte
		n      int
	)
	err := uninterrupted(func() (err error) {
		n, err = unix.Readlinkat(f.fd, name, buffer[:])
		return err
	})
	return string(buffer[:max(n, 0)]), err
}

func (f folder) move(name string, to folder, newName string) error {
	return uninterrupted(func() error { return unix.Renameat(f.fd, name, to.fd, newName) })
}

func (f folder) link(name string, to folder, newName string) error {
	return uninterrupted(func() error { return unix.Linkat(f.fd, name, to.fd, newName, 0) })
}

// chmod is only for a name that is known not to be a symlink.
func (f folder) chmod(name string, mode uint32) error {
	return uninterrupted(func() error { return unix.Fchmodat(f.fd, name, mode, 0) })
}

// give sets the traits of a name whose type is t's. The mode comes last, since it may shut a folder.
func (f folder) give(name string, t traits) error {
	times := []unix.Timespec{unix.NsecToTimespec(time.Now().UnixNano()), {Sec: t.Seconds, Nsec: t.Nanos}}
	err := uninterrupted(func() error { return unix.UtimesNanoAt(f.fd, name, times, unix.AT_SYMLINK_NOFOLLOW) })
	if err != nil || t.Type == snapshot.Symlink {
		return err
	}
	return f.chmod(name, t.Mode)
}

func makeFolder(path string) (folder, error) {
	if err := os.MkdirAll(path, mayChange); err != nil {
		return folder{}, err
	}
	return openFolder(path)
}
