package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/lullwake/lullwake/internal/archive"
	"github.com/lullwake/lullwake/internal/disk"
	"github.com/lullwake/lullwake/internal/filename"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

func (a *app) download(ctx context.Context, s session, from, to string) (copied, error) {
	if err := s.mustExist(ctx); err != nil {
		return copied{}, err
	}
	file, err := s.ReadFile(ctx, events.FileRead{Path: from, Queue: s.queue})
	failure, failed := errors.AsType[*client.ResultError](err)
	isFolder := failed && failure.Result.Reason == reasonIsDirectory
	if isFolder {
		file, err = s.ReadFile(ctx, events.FileRead{Path: from, Archive: true, Queue: s.queue})
	}
	if err != nil {
		return copied{}, fmt.Errorf("read %s:%s: %w", s.name, from, err)
	}
	defer file.Close()
	if to == "-" {
		return copied{}, a.printFile(ctx, file)
	}
	if to, err = localTarget(from, to); err != nil {
		return copied{}, err
	}
	bar := a.newProgress(file, file.Length)
	defer bar.clear()
	if isFolder {
		// Only sparse entries can hold more than the archive's own size, and Pack makes none.
		err = archive.Unpack(ctx, bar, to, file.Length)
	} else {
		err = saveFile(ctx, to, bar, fs.FileMode(file.Mode).Perm())
	}
	if err != nil {
		return copied{}, fmt.Errorf("write %s: %w", to, err)
	}
	return copied{Path: to, Bytes: bar.done}, nil
}

// printFile returns however the copy ends, so that the file is closed and its object deleted.
func (a *app) printFile(ctx context.Context, file io.Reader) error {
	defer surviveBrokenPipe()()
	select {
	case r := <-inBackground(func() (int64, error) { return io.Copy(a.stdout, file) }):
		if errors.Is(r.err, syscall.EPIPE) {
			return exitCode(exitBrokenPipe)
		}
		return r.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// localTarget puts the copy inside the destination if that is a folder, or is written as one.
// It follows a symlink only if the user named it: one inside may have come from a sandbox.
func localTarget(from, to string) (string, error) {
	if strings.HasSuffix(to, "/") {
		if err := os.MkdirAll(to, 0o777); err != nil {
			return "", err
		}
	}
	if resolved, err := filepath.EvalSymlinks(to); err == nil {
		to = resolved
	}
	if info, err := os.Stat(to); err != nil || !info.IsDir() {
		return to, nil //nolint:nilerr // The write that follows reports any fault of the path.
	}
	to = filepath.Join(to, filename.Bytes(nameInFolder(from)))
	if info, err := os.Lstat(to); err == nil && info.Mode().Type() == fs.ModeSymlink {
		return "", fmt.Errorf("%s is a symlink; remove it, or name it as the destination to write through it", to)
	}
	return to, nil
}

// saveFile makes the file appear whole or not at all. A device or pipe is written as it stands.
func saveFile(ctx context.Context, to string, content io.Reader, mode fs.FileMode) error {
	if info, err := os.Stat(to); err == nil && !info.Mode().IsRegular() {
		f, err := os.OpenFile(to, os.O_WRONLY, 0)
		if err != nil {
			return archive.WithoutPath(err)
		}
		_, err = io.Copy(f, content)
		return errors.Join(err, f.Close())
	}
	f, err := os.CreateTemp(filepath.Dir(to), ".lullwake-")
	if err != nil {
		return archive.WithoutPath(err)
	}
	defer os.Remove(f.Name())
	_, err = disk.Fill(ctx, f, content)
	if err := errors.Join(err, f.Chmod(mode), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), to)
}
