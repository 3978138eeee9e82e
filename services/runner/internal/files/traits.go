package files

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

var errTraits = errors.New("the file cannot be given its owner, group or extended attributes")

// traits are what a file has besides its name and content.
type traits struct {
	mode       uint32
	uid, gid   uint32
	attributes map[string][]byte
}

// maxAttribute is Linux's limit on an extended attribute, and on the list of their names.
const maxAttribute = 64 << 10

// traitsOf returns what a write leaves of a file's traits: all but its privileges.
func traitsOf(path string, info fs.FileInfo) traits {
	t := traits{mode: modeBits(info), uid: statOf(info).Uid, gid: statOf(info).Gid, attributes: map[string][]byte{}}
	if os.Geteuid() != 0 {
		t.mode &^= syscall.S_ISUID | syscall.S_ISGID
	}
	if n, _ := unix.Listxattr(path, nil); n <= 0 {
		return t
	}
	buffer := make([]byte, maxAttribute)
	n, _ := unix.Listxattr(path, buffer)
	for name := range strings.SplitSeq(string(buffer[:max(n, 0)]), "\x00") {
		if n, err := unix.Getxattr(path, name, buffer); err == nil && !strings.HasPrefix(name, "security.") {
			t.attributes[name] = slices.Clone(buffer[:n])
		}
	}
	return t
}

// traitsOfNew makes the folder dir, and sees what its group, its default ACL and the umask give a
// new file there.
func traitsOfNew(dir string) (traits, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return traits{}, err
	}
	sample, err := os.OpenFile(filepath.Join(dir, tempPrefix+rand.Text()), os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return traits{}, err
	}
	defer os.Remove(sample.Name())
	defer sample.Close()
	info, err := sample.Stat()
	if err != nil {
		return traits{}, err
	}
	return traitsOf(sample.Name(), info), nil
}

// inheritance is what a folder gives to what is made in it.
type inheritance struct {
	setsGroup  bool
	group      uint32
	defaultACL string
}

func handsDown(dir string, info fs.FileInfo) inheritance {
	l := inheritance{setsGroup: info.Mode()&fs.ModeSetgid != 0, defaultACL: string(traitsOf(dir, info).attributes["system.posix_acl_default"])}
	if l.setsGroup || runtime.GOOS == "darwin" {
		l.group = statOf(info).Gid
	}
	return l
}

func (t traits) withMode(mode *uint32) traits {
	if mode != nil {
		t.mode = *mode & 0o7777
	}
	return t
}

func (t traits) giveTo(f *os.File) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if now := statOf(info); now.Uid != t.uid || now.Gid != t.gid {
		err = f.Chown(int(t.uid), int(t.gid))
	}
	for name, value := range t.attributes {
		err = errors.Join(err, unix.Fsetxattr(int(f.Fd()), name, value, 0))
	}
	if err != nil {
		return errTraits
	}
	return syscall.Fchmod(int(f.Fd()), t.mode)
}
