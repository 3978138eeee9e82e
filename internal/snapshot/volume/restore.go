package volume

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"github.com/lullwake/lullwake/internal/disk"
	"github.com/lullwake/lullwake/internal/snapshot"
)

// A restore first makes all that differs in the stage, beside a plan of moves. Once those are durable,
// the plan becomes the intent, and from then on the restore is carried out even if it takes another
// process. What it replaces is kept until the end, so a move that fails can undo the others.
const (
	stageFolder = "stage"
	// These are in the stage.
	newFolder, oldFolder, scratchFolder = "new", "old", "scratch"
	treeFile, planFile, intentFile      = "tree", "plan", "intent"
)

func (v Volume) staged(name string) string { return filepath.Join(v.State, stageFolder, name) }

// Restore makes the folder that of a snapshot, and writes only the files that differ. commit is called
// once nothing is left to fetch or write, and may call it off. After any error but [ErrPartial] the
// folder is as it was.
func (v Volume) Restore(ctx context.Context, source snapshot.Source, root snapshot.ID, hold Hold, commit func() error) error {
	if v.hasIntent() {
		if _, err := v.keepStage(); err != nil {
			return fmt.Errorf("%w: %w", errIntent, err)
		}
	}
	v.emptyTrash(ctx)
	if err := v.clearStage(ctx); err != nil {
		return err
	}
	tidy := func() { _ = v.clearStage(context.WithoutCancel(ctx)) } // The next use tries again.
	defer tidy()
	stage, err := makeFolder(v.state(stageFolder))
	if err != nil {
		return err
	}
	defer stage.close()
	copied, err := v.copyTree(ctx, source, root)
	if err != nil {
		return err
	}
	defer copied.Close()
	open := func() *cursor { return newCursor(snapshot.NewDecoder(io.NewSectionReader(copied, 0, math.MaxInt64))) }
	o, release, err := hold(ctx)
	if err != nil {
		return err
	}
	defer release()
	steps, err := v.plan(newCrew(ctx, source, newMeter(o.Progress)), open, o.Mapped)
	if err == nil && steps > 0 {
		err = disk.SyncVolume(stage.file)
	}
	if err = cmp.Or(err, ctx.Err()); err == nil {
		err = commit()
	}
	if err == nil && steps > 0 {
		if err = stage.move(planFile, stage, intentFile); err == nil {
			err = v.carryOut()
		}
	}
	if err != nil {
		return err
	}
	// The stage goes first, since dropping a hard link changes a file's fingerprint.
	tidy()
	if w, err := v.walk(); err == nil {
		defer w.close()
		w.prime(open())
	}
	return nil
}

// copyTree keeps the stream in the stage, since it is read three times.
func (v Volume) copyTree(ctx context.Context, source snapshot.Source, root snapshot.ID) (*os.File, error) {
	pieces, err := snapshot.Pieces(ctx, source, root)
	if err != nil {
		return nil, err
	}
	f, err := os.Create(v.staged(treeFile))
	if err != nil {
		return nil, err
	}
	if _, err := io.Copy(f, snapshot.Stream(ctx, source, pieces)); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// resume carries out the intent that a killed process has left.
func (v Volume) resume() error {
	switch info, err := os.Lstat(v.staged(intentFile)); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err == nil && info.Mode() == abandoned:
		return v.setAside(errIntent)
	}
	return v.carryOut()
}

// carryOut ends with no intent but an abandoned one, for it must never be applied to files that have been used since.
func (v Volume) carryOut() error {
	stage, err := openFolder(v.state(stageFolder))
	if err != nil {
		return v.setAside(err)
	}
	defer stage.close()
	if err = stage.file.Sync(); err == nil {
		err = v.apply(forward)
	}
	if err != nil {
		if stuck := v.apply(backward); stuck != nil {
			return v.setAside(errors.Join(err, stuck))
		}
	}
	if stuck := disk.SyncVolume(stage.file); stuck != nil {
		return v.setAside(stuck)
	}
	if stuck := cmp.Or(os.Remove(v.staged(intentFile)), stage.file.Sync()); stuck != nil {
		return v.setAside(stuck)
	}
	return err
}
