package files

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/lullwake/lullwake/internal/wire"
)

func (w *Workspace) remove(ctx context.Context, path string, f wire.File) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	if isAtOrAbove(info, w.dir) {
		return wire.Failf("permission_denied", "the workspace itself cannot be removed, only what is in it")
	}
	if private, err := os.Stat(w.private); err == nil && isAtOrAbove(private, filepath.Dir(path)) || isAtOrAbove(info, w.private) {
		return wire.Failf("permission_denied", "it belongs to the runner")
	}
	switch name := lastName(strings.TrimRight(f.Path, "/")); {
	case name == "." || name == "..":
		return wire.Failf("invalid_path", "a path that ends in . or .. cannot be removed; give the folder's name")
	case namesFolder(f.Path) && !info.IsDir():
		return wire.Failf("not_directory", "it is a symlink; leave out the last slash to remove the link")
	case !f.Recursive || !info.IsDir():
		return os.Remove(path)
	}
	parent, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer parent.Close()
	return removeTree(ctx, parent, filepath.Base(path))
}

// isAtOrAbove reports whether candidate is the folder dir or one that holds it, by any name.
func isAtOrAbove(candidate fs.FileInfo, dir string) bool {
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	for ; ; dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err == nil && os.SameFile(candidate, info) {
			return true
		}
		if dir == filepath.Dir(dir) {
			return false
		}
	}
}

// removeTree is os.RemoveAll that stops when ctx ends, and that gets into read-only folders
// such as Go's module cache.
func removeTree(ctx context.Context, parent *os.Root, name string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	info, err := parent.Lstat(name)
	if err == nil && info.IsDir() {
		if info.Mode()&0o700 != 0o700 {
			_ = parent.Chmod(name, info.Mode()|0o700)
		}
		err = empty(ctx, parent, name)
	}
	if err == nil {
		err = parent.Remove(name)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func empty(ctx context.Context, parent *os.Root, name string) error {
	root, err := parent.OpenRoot(name)
	if err != nil {
		return err
	}
	defer root.Close()
	for {
		// Removing entries may reorder the rest, so each batch is read from the start.
		folder, err := root.Open(".")
		if err != nil {
			return err
		}
		names, err := folder.Readdirnames(1024)
		_ = folder.Close()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, child := range names {
			if err := removeTree(ctx, root, child); err != nil {
				return err
			}
		}
	}
}
