// Package tree removes folders that commands have made.
package tree

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// RemoveAll is os.RemoveAll that stops when ctx ends, and that gets into read-only folders such as
// Go's module cache.
func RemoveAll(ctx context.Context, path string) error {
	parent, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer parent.Close()
	return remove(ctx, parent, filepath.Base(path))
}

func remove(ctx context.Context, parent *os.Root, name string) error {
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
			if err := remove(ctx, root, child); err != nil {
				return err
			}
		}
	}
}
