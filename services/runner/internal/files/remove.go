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
	switch info, err := w.mayTakeAway(path, f.Path, "removed"); {
	case err != nil:
		return err
	case !f.Recursive || !info.IsDir():
		return os.Remove(path)
	}
	return tree.RemoveAll(ctx, path)
}

// mayTakeAway says why what is at path cannot be removed or moved, if it cannot.
func (w *Workspace) mayTakeAway(path, spelled, how string) (fs.FileInfo, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return nil, err
	}
	if isAtOrAbove(info, w.dir) {
		return nil, wire.Failf("permission_denied", "the workspace itself cannot be %s, only what is in it", how)
	}
	if private, err := os.Stat(w.private); err == nil && isAtOrAbove(private, filepath.Dir(path)) || isAtOrAbove(info, w.private) {
		return nil, wire.Failf("permission_denied", "it belongs to the runner")
	}
	switch name := lastName(strings.TrimRight(spelled, "/")); {
	case name == "." || name == "..":
		return nil, wire.Failf("invalid_path", "a path that ends in . or .. cannot be %s; give the folder's name", how)
	case namesFolder(spelled) && !info.IsDir():
		return nil, wire.Failf("not_directory", "it is a symlink; leave out the last slash to mean the link")
	}
	return info, nil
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
