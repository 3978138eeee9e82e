package volume

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/snapshot"
	"github.com/lullwake/lullwake/internal/testkit/fixture"
)

// diverged returns a snapshot, and what it holds, after which the volume has changed in every way.
func (r *rig) diverged() (snapshot.ID, []string) {
	r.sh(`mkdir -p kept/gone locked; echo 1 >kept/changed; echo 2 >kept/gone/file; echo 3 >touched; echo 4 >locked/file; echo 5 >was-file
		ln touched kept/link; chmod 500 locked kept/gone`)
	root, want := r.capture(), r.describe()
	r.sh(`chmod -R u+w .; echo other >kept/changed; rm -r kept/gone kept/link was-file; chmod 600 touched; echo more >>locked/file
		mkdir -p added/deep was-file; chmod 0 added/deep added; chmod 555 locked was-file`)
	return root, want
}

func TestAFailedRestoreChangesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	root, want := r.diverged()
	before, id := r.describe(), snapshot.Sum([]byte("4\n"))
	for _, c := range []struct {
		stored []byte
		err    error
	}{
		{nil, snapshot.ErrMissing}, {snapshot.Encode(nil, []byte("5\n")), snapshot.ErrCorrupt}, {make([]byte, 1000), snapshot.ErrCorrupt},
	} {
		r.store.Set(id, c.stored)
		require.ErrorIs(t, r.try(root), c.err)
		require.Equal(t, before, r.describe())

		out := filepath.Join(r.root, "out")
		require.ErrorIs(t, Extract(t.Context(), r.store, root, out, nil), c.err)
		require.NoDirExists(t, out)
	}
	r.store.Add([]byte("4\n"))

	refusal := errors.New("no")
	require.ErrorIs(t, r.Restore(t.Context(), r.store, root, free, func() error { return refusal }), refusal)
	require.Equal(t, before, r.describe())

	// The last move of all fails, so the others are undone.
	require.ErrorContains(t, r.Restore(t.Context(), r.store, root, free, func() error {
		plan, err := os.OpenFile(r.staged(planFile), os.O_RDWR, 0)
		require.NoError(t, err)
		defer plan.Close()
		_, err = plan.Seek(-int64(len(`{"op":"leave"}`)+1), 2)
		lines := json.NewEncoder(plan)
		return errors.Join(err, lines.Encode(step{Op: opSwap, Name: []byte("nowhere/x"), Staged: "last", New: &traits{}}),
			lines.Encode(step{Op: opLeave}), os.WriteFile(r.staged("new/last"), nil, 0o600))
	}), "nowhere/x")
	require.Equal(t, before, r.describe())

	r.restore(root)
	require.Equal(t, want, r.describe())
}

// killedAt leaves what a process would that was killed with only so many lines of its intent carried out.
// It reports whether there were more.
func (r *rig) killedAt(root snapshot.ID, lines int, undoing bool) (more bool) {
	killed, kept := errors.New("killed"), filepath.Join(r.root, "kept")
	require.ErrorIs(r.t, r.Restore(context.Background(), r.store, root, free, func() error {
		plan, err := os.ReadFile(r.staged(planFile))
		require.NoError(r.t, err)
		all := strings.SplitAfter(string(plan), "\n")
		pass := func(d direction, placing bool, lines int) {
			require.NoError(r.t, os.WriteFile(r.staged(intentFile), []byte(strings.Join(all[:min(max(0, lines), len(all))], "")), 0o600))
			_ = r.pass(d, placing) // It ends early.
		}
		d := forward
		if undoing {
			pass(d, false, len(all))
			pass(d, true, len(all))
			d = backward
		}
		pass(d, false, lines)
		pass(d, true, lines-len(all))
		more = lines < 2*len(all)
		return errors.Join(killed, os.Rename(r.staged(planFile), r.staged(intentFile)), os.Rename(r.state(stageFolder), kept))
	}), killed)
	require.NoError(r.t, os.Rename(kept, r.state(stageFolder)))
	return more
}

func TestARestoreThatIsKilledAtAnyStepIsFinished(t *testing.T) {
	t.Parallel()
	origin := newRig(t)
	root, want := origin.diverged()
	start := origin.capture()
	for _, undoing := range []bool{false, true} {
		states := map[string]bool{}
		for lines, more := 0, true; more; lines++ {
			r := origin.fork()
			r.restore(start)
			more = r.killedAt(root, lines, undoing)
			names, _ := filepath.Glob(r.staged("*/[0-9]"))
			states[strings.ReplaceAll(fmt.Sprint(names), r.root, "")] = true
			require.NoError(t, r.Recover(t.Context()))
			require.Equal(t, want, r.describe(), "after %d lines", lines)
			require.NoDirExists(t, r.state(stageFolder))

			r.sh("echo later >kept/changed")
			later := r.describe()
			require.NoError(t, r.Recover(t.Context()))
			require.Equal(t, later, r.describe(), "it is finished only once")
		}
		require.Greater(t, len(states), 8, "the kills came at different steps")
	}
}

func TestAStageWithNoIntentIsDropped(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	root, _ := r.diverged()
	before := r.describe()
	r.killedAt(root, 0, false)
	require.NoError(t, os.Rename(r.staged(intentFile), r.staged(planFile)))
	require.NoError(t, r.Recover(t.Context()))
	require.Equal(t, before, r.describe())
	require.NoDirExists(t, r.state(stageFolder))
}

func TestModesThatAKilledWalkHadOpenedAreShutAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.sh("mkdir -p 'a b/c'; chmod 0 'a b/c'; chmod 100 'a b'")
	want := r.describe()
	w, err := r.walk()
	require.NoError(t, err)
	defer w.close()
	var descend func(f folder, names ...string) error
	descend = func(f folder, names ...string) error {
		if len(names) == 0 {
			require.NotEqual(t, want, r.describe())
			require.NoError(t, r.Recover(t.Context()))
			require.Equal(t, want, r.describe())
			return nil
		}
		n, err := f.stat(names[0])
		require.NoError(t, err)
		if f != w.above {
			w.path = append(w.path, names[0])
		}
		return w.within(f, names[0], n, func(f folder) error { return descend(f, names[1:]...) })
	}
	_ = descend(w.above, w.top, "a b", "c") // It finds itself shut out.
	require.NoFileExists(t, r.state(loansFile))
}

// watched reports the length of each fetch.
type watched struct {
	snapshot.Source
	fetching func(chunks int)
}

func (w watched) Fetch(ctx context.Context, ids []snapshot.ID, deliver func([]byte) error) error {
	w.fetching(len(ids))
	return w.Source.Fetch(ctx, ids, deliver)
}

func TestAnOrderKeepsFewHardLinkedFilesOpen(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for i := range orderDescriptors + 50 {
		name := fmt.Sprint("store/", i)
		r.write(name, []byte(name))
		require.NoError(t, os.Link(r.path(name), r.path(name+"-link")))
	}
	fork := r.fork()
	source := watched{r.store, func(files int) { assert.LessOrEqual(t, files, orderDescriptors) }}
	require.NoError(t, fork.Restore(t.Context(), source, r.capture(), free, agree))
	require.Equal(t, r.describe(), fork.describe())
}

// plant stores a tree that no capture would make.
func (r *rig) plant(write func(*snapshot.Encoder) error) snapshot.ID {
	cutter := snapshot.NewCutter(func(_ snapshot.ID, content []byte) error {
		r.store.Add(content)
		return nil
	})
	to := snapshot.NewEncoder(cutter)
	require.NoError(r.t, errors.Join(to.Entry(snapshot.Entry{Type: snapshot.Folder, Mode: 0o755}), write(to)))
	root, err := cutter.Finish()
	require.NoError(r.t, err)
	return root
}

func TestAHostileTreeStaysInside(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	outside := filepath.Join(r.root, "outside")
	r.sh("mkdir ../outside; echo mine >../outside/file; ln -s ../outside folder; ln -s ../outside/file file; ln ../outside/file linked")
	want, evil := describe(t, outside), r.store.Add([]byte("evil\n"))
	file := func(to *snapshot.Encoder, depth int, name string, inode uint64) error {
		return errors.Join(to.Entry(snapshot.Entry{Type: snapshot.File, Depth: depth, Name: name, Mode: 0o6777, Inode: inode, Size: 5}),
			to.Extent(snapshot.Extent{Size: 5, Chunk: evil}))
	}
	root := r.plant(func(to *snapshot.Encoder) error {
		return errors.Join(
			// A file that claims to be a hard link to a symlink.
			to.Entry(snapshot.Entry{Type: snapshot.Symlink, Depth: 1, Name: "a", Inode: 1, Target: outside + "/file"}), file(to, 1, "b", 1),
			file(to, 1, "file", 0),
			to.Entry(snapshot.Entry{Type: snapshot.Folder, Depth: 1, Name: "folder", Mode: 0o777}), file(to, 2, "file", 0),
			file(to, 1, "linked", 0))
	})
	r.restore(root)
	out := filepath.Join(r.root, "out")
	require.NoError(t, Extract(t.Context(), r.store, root, out, nil))
	require.Equal(t, want, describe(t, outside))
	info, err := os.Stat(filepath.Join(out, "file"))
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o777), info.Mode(), "nothing that is extracted is setuid")
	require.ErrorContains(t, Extract(t.Context(), r.store, root, outside, nil), "not empty")

	before := r.describe()
	require.ErrorIs(t, r.try(r.plant(func(to *snapshot.Encoder) error {
		return errors.Join(to.Entry(snapshot.Entry{Type: snapshot.File, Depth: 1, Name: "short", Size: 9}), to.Extent(snapshot.Extent{Size: 9, Chunk: evil}))
	})), snapshot.ErrCorrupt)
	piece := r.store.Add([]byte("d\x00\x00\x00\x00\x00\x00\x00\x00" + "f\x01\x04../x\x00\x00\x00\x00\x00\x00"))
	require.ErrorContains(t, r.try(r.store.Add(append([]byte("lullwake tree\n\x01"), piece[:]...))), "a name that no file can have")
	require.Equal(t, before, r.describe())
}

func TestStoredFormats(t *testing.T) { fixture.JSON[step](t, 1, "step") }
