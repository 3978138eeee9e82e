package files

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/lullwake/lullwake/internal/wire"
)

var errTraits = wire.Failf("unsupported", "the file cannot be given its owner, group or extended attributes")

// traits are what a file has besides its name and content.
type traits struct {
	mode       uint32
	uid, gid   uint32
	attributes map[string][]byte
}

// traitsOf returns what a write leaves of a file's traits: all but its privileges.
func traitsOf(path string, info fs.FileInfo) traits {
	t := traits{mode: modeBits(info), uid: statOf(info).Uid, gid: statOf(info).Gid, attributes: extendedAttributes(path)}
	if os.Geteuid() != 0 {
		t.mode &^= syscall.S_ISUID | syscall.S_ISGID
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
	l := inheritance{setsGroup: info.Mode()&fs.ModeSetgid != 0, defaultACL: string(extendedAttributes(dir + "/.")["system.posix_acl_default"])}
	if l.setsGroup || runtime.GOOS == "darwin" {
		l.group = statOf(info).Gid
	}
	return l
}

// with returns the traits that a write asks for.
func (t traits) with(f wire.File) traits {
	if f.Mode != nil {
		t.mode = *f.Mode & 0o7777
	}
	if f.Attributes != nil {
		maps.DeleteFunc(t.attributes, func(name string, _ []byte) bool { return isUsers(name) })
		for name, value := range f.Attributes {
			t.attributes[userNamespace+name] = []byte(value)
		}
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
