// Package tree removes folders that commands have made.
package tree

import (
	"io/fs"
	"os"
	"path/filepath"
)

// RemoveAll also removes folders that were made read-only, as Go's module cache is.
func RemoveAll(path string) error {
	if os.RemoveAll(path) == nil {
		return nil
	}
	// The second attempt reports whatever the walk could not cure.
	_ = filepath.WalkDir(path, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(path)
}
