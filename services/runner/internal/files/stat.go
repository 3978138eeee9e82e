package files

import (
	"errors"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/lullwake/lullwake/internal/filename"
	"github.com/lullwake/lullwake/internal/policy"
	"github.com/lullwake/lullwake/internal/wire"
)

// stat describes a symlink itself, unless the path was spelled as only a folder's can be.
func stat(path string, asFolder bool) (*wire.FileOutcome, error) {
	at := path
	if asFolder {
		at += "/"
	}
	e, err := accounts{}.entry(at, path)
	return &wire.FileOutcome{Entry: &e}, err
}

// entryAt follows symlinks, as a write and a listing do. It is nil if nothing is there any more.
func entryAt(path string) *wire.Entry {
	if e, err := (accounts{}).entry(policy.RealPath(path, nil), path); err == nil {
		return &e
	}
	return nil
}

func mkdir(path string) (*wire.FileOutcome, error) {
	_, err := os.Lstat(path)
	existed := err == nil
	if err := os.MkdirAll(path, 0o777); existed && errors.Is(err, syscall.ENOTDIR) {
		return nil, syscall.EEXIST
	} else if err != nil {
		return nil, err
	}
	syncFolder(filepath.Dir(path))
	o, err := stat(path, true)
	o.Existed = existed
	return o, err
}

// accounts remembers the names of users and groups, since each look-up reads a file.
type accounts map[account]string

type account struct {
	id      uint32
	isGroup bool
}

func (known accounts) name(a account) string {
	if name, ok := known[a]; ok {
		return name
	}
	name := strconv.FormatUint(uint64(a.id), 10)
	if a.isGroup {
		if found, err := user.LookupGroupId(name); err == nil {
			name = found.Name
		}
	} else if found, err := user.LookupId(name); err == nil {
		name = found.Username
	}
	known[a] = filename.Spell(name)
	return known[a]
}

// entry describes what is at path, under a name.
func (known accounts) entry(path, name string) (wire.Entry, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return wire.Entry{}, err
	}
	e := wire.Entry{
		Path: filename.Spell(name), Type: "other", Size: info.Size(), Mode: modeBits(info), Modified: modified(info),
		Owner: known.name(account{id: statOf(info).Uid}), Group: known.name(account{statOf(info).Gid, true}),
		Attributes: shownAttributes(path),
	}
	switch info.Mode().Type() {
	case 0:
		e.Type = "file"
	case fs.ModeDir:
		e.Type = "dir"
	case fs.ModeSymlink:
		e.Type = "symlink"
		e.Target, err = os.Readlink(path)
		e.Target = filename.Spell(e.Target)
	}
	return e, err
}

// modified is zero for a time that RFC 3339 cannot express, which some file systems store.
func modified(info fs.FileInfo) time.Time {
	if t := info.ModTime().UTC(); t.Year() >= 0 && t.Year() <= 9999 {
		return t
	}
	return time.Time{}
}
