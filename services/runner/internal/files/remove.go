package files

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/lullwake/lullwake/internal/tree"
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
	return tree.RemoveAll(ctx, path)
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
