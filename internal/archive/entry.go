package archive

import (
	"archive/tar"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path"
	"syscall"
)

// leaf is an entry's name in its folder.
func leaf(h *tar.Header) string { return path.Base(path.Clean(h.Name)) }

// replace has create make an entry in its folder under a fresh name and moves it into place, so that
// nothing is written through a link that is already there.
func replace(folder *os.Root, h *tar.Header, create func(temp string) error) error {
	temp := ".lullwake-" + rand.Text()
	err := create(temp)
	if err == nil {
		// The os package says this of a folder that is in the way.
		if err = folder.Rename(temp, leaf(h)); errors.Is(err, syscall.EEXIST) {
			err = syscall.EISDIR
		}
	}
	// A rename leaves both names in place if they are links to one file.
	if err != nil || h.Typeflag == tar.TypeLink {
		_ = folder.Remove(temp)
	}
	return err
}

func writeFile(folder *os.Root, name string, h *tar.Header, fill func(*os.File) error) error {
	// O_NONBLOCK spares the os package setting and clearing it.
	f, err := folder.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(fill(f), f.Chmod(fs.FileMode(h.Mode).Perm()), f.Close()); err != nil {
		return err
	}
	return folder.Chtimes(name, h.ModTime, h.ModTime)
}
