package volume

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lullwake/lullwake/internal/tree"
)

// This file gets a stage out of the next one's way.

const (
	trashPrefix = "trash-"
	// abandoned is the mode of an intent that is not to be carried out. Unlike a new name, it takes no space.
	abandoned fs.FileMode = 0o400
)

// hasIntent is true when in doubt.
func (v Volume) hasIntent() bool {
	_, err := os.Lstat(v.staged(intentFile))
	return !errors.Is(err, fs.ErrNotExist)
}

// clearStage refuses a stage with an intent. One that cannot be removed, as with another user's folder in
// it, becomes trash.
func (v Volume) clearStage(ctx context.Context) error {
	stage := v.state(stageFolder)
	if _, err := os.Lstat(stage); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if v.hasIntent() {
		return errIntent
	}
	if err := tree.RemoveAll(ctx, stage); err == nil || ctx.Err() != nil {
		return err
	}
	defer v.emptyTrash(ctx)
	return os.Rename(stage, v.state(trashPrefix+rand.Text()))
}

// emptyTrash leaves what it cannot remove for the next time.
func (v Volume) emptyTrash(ctx context.Context) {
	state, err := openFolder(v.State)
	if err != nil {
		return
	}
	defer state.close()
	names, _ := state.names()
	for _, name := range names {
		if strings.HasPrefix(name, trashPrefix) {
			discard(ctx, state, name)
		}
	}
}

// discard, unlike [tree.RemoveAll], goes on past what it cannot remove.
func discard(ctx context.Context, in folder, name string) {
	if ctx.Err() != nil || unix.Unlinkat(in.fd, name, 0) == nil {
		return
	}
	unlock(in, name)
	if f, err := in.enter(name); err == nil {
		defer f.close()
		names, _ := f.names()
		for _, child := range names {
			discard(ctx, f, child)
		}
	}
	_ = unix.Unlinkat(in.fd, name, unix.AT_REMOVEDIR)
}

// keepStage gives up on a stage that may have the only copy of some files, and returns where it is.
func (v Volume) keepStage() (string, error) {
	stage, kept := v.state(stageFolder), v.state(fmt.Sprint("unfinished-", time.Now().UnixNano()))
	if err := os.Rename(stage, kept); err != nil {
		return stage, errors.Join(err, v.abandonIntent())
	}
	return kept, nil
}

func (v Volume) abandonIntent() error {
	intent, err := os.Open(v.staged(intentFile))
	if err != nil {
		return err
	}
	return errors.Join(intent.Chmod(abandoned), intent.Sync(), intent.Close())
}

// setAside is the end of a restore that can be neither finished nor undone.
func (v Volume) setAside(cause error) error {
	kept, err := v.keepStage()
	return fmt.Errorf("%w, and the rest are in %s: %w", ErrPartial, kept, errors.Join(cause, err))
}
