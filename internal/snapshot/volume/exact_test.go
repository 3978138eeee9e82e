package volume

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/lullwake/lullwake/internal/snapshot"
	"github.com/lullwake/lullwake/internal/testkit/chunks"
	"github.com/lullwake/lullwake/internal/tree"
)

// oddities has one of each thing that a restore must keep.
func (r *rig) oddities() {
	r.write("big", noise(1, 5<<20))
	r.write("zeros", make([]byte, 3<<20))
	if runtime.GOOS == "linux" {
		r.write("not\xffutf-8/new\nline", []byte("x"))
	}
	r.sh(`mkdir -p empty shut/inner readonly/deep sticky; echo a >shut/inner/file; echo b >readonly/deep/file; : >nothing
		ln big readonly/big; ln -s /etc/passwd absolute; ln -s ../nowhere readonly/dangling; mkfifo fifo; ln fifo sticky/fifo
		dd if=big of=sparse bs=4096 count=1 seek=1000 2>/dev/null; dd if=/dev/null of=sparse bs=4096 seek=1000000 2>/dev/null
		echo s >secret; echo '#!/bin/sh' >tool; chmod 755 tool; touch -t 196001020304.05 nothing
		chmod 0 secret shut/inner/file shut/inner shut; chmod 1777 sticky; chmod -R a-w readonly; chmod 750 .`)
}

func TestARestoreIsExact(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.oddities()
	want := r.describe()
	root := r.capture()
	require.Equal(t, want, r.describe(), "a capture changes nothing")

	fork := r.fork()
	fork.restore(root)
	require.Equal(t, want, fork.describe())
	require.Equal(t, root, fork.capture())

	out := filepath.Join(r.root, "out", "new")
	require.NoError(t, Extract(t.Context(), r.store, root, out, nil))
	require.Equal(t, want, describe(t, out))

	r.sh(`chmod -R u+rwx .; rm -r empty fifo readonly/big; cp big readonly/big; echo more >>secret; rm tool; mkdir -p tool/x; chmod 0 tool/x tool
		ln -f nothing zeros; rm -r shut/inner; ln -s .. shut/inner; chmod 0 shut; chmod 500 .`)
	r.restore(root)
	require.Equal(t, want, r.describe())

	for _, ruin := range []string{"rm -r workspace", "rm -r workspace; mkdir other; echo mine >other/file; ln -s other workspace"} {
		r.sh("chmod -R u+rwx .; cd ..; " + ruin)
		r.restore(root)
		require.Equal(t, want, r.describe(), ruin)
	}
	require.FileExists(t, filepath.Join(r.root, "other/file"))
}

// scramble makes a few changes among a few names, so that they often meet. Many fail, which is as good.
func scramble(t *rapid.T, dir string) {
	name := rapid.Custom(func(t *rapid.T) string {
		return filepath.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "a.b", "b", "c"}), 1, 3).Draw(t, "path")...)
	})
	root, err := os.OpenRoot(dir)
	require.NoError(t, err)
	defer root.Close()
	for range rapid.IntRange(0, 12).Draw(t, "changes") {
		path := name.Draw(t, "name")
		_ = root.MkdirAll(filepath.Dir(path), 0o755)
		switch rapid.SampledFrom([]string{"write", "write", "link", "link", "folder", "symlink", "fifo", "remove", "move", "mode", "time"}).Draw(t, "change") {
		case "write":
			content := noise(rapid.ByteMax(1).Draw(t, "seed"), rapid.SampledFrom([]int{0, 1, 4096, 300 << 10}).Draw(t, "size"))
			offset := rapid.SampledFrom([]int64{0, 0, 1 << 20}).Draw(t, "offset")
			if f, err := root.OpenFile(path, os.O_WRONLY|os.O_CREATE|unix.O_NONBLOCK, 0o644); err == nil {
				_, _ = f.WriteAt(content, offset)
				_, _ = f.Truncate(offset+int64(len(content))), f.Close()
			}
		case "link":
			other := name.Draw(t, "other")
			_, _ = root.Remove(path), root.Link(other, path)
		case "folder":
			_ = root.Mkdir(path, 0o755)
		case "symlink":
			_ = root.Symlink(name.Draw(t, "target"), path)
		case "fifo":
			_ = unix.Mkfifo(filepath.Join(dir, path), 0o644)
		case "remove":
			_ = root.RemoveAll(path)
		case "move":
			_ = root.Rename(path, name.Draw(t, "other"))
		case "mode":
			_ = root.Chmod(path, rapid.SampledFrom([]fs.FileMode{0, 0o444, 0o555, 0o311, 0o755 | fs.ModeSetgid}).Draw(t, "mode"))
		case "time":
			_ = root.Chtimes(path, time.Time{}, time.Unix(rapid.Int64Range(-1, 1).Draw(t, "seconds")*1e9, 7))
		}
	}
}

func TestAnyStateCanBeRestoredOverAnyOther(t *testing.T) {
	t.Parallel()
	scratch := scratchFor(t)
	rapid.Check(t, func(t *rapid.T) {
		r := rigAt(t, filepath.Join(scratch, "run"), chunks.New())
		defer func() { require.NoError(t, tree.RemoveAll(context.Background(), r.root)) }()
		var (
			roots  []snapshot.ID
			states [][]string
		)
		for range 4 {
			scramble(t, r.Dir)
			roots, states = append(roots, r.capture()), append(states, r.describe())
			scramble(t, r.Dir)
			back := rapid.IntRange(0, len(roots)-1).Draw(t, "back to")
			r.restore(roots[back])
			require.Equal(t, states[back], r.describe())
			require.Equal(t, roots[back], r.capture())
		}
		fork := r.fork()
		fork.restore(roots[3])
		require.Equal(t, states[3], fork.describe())
	})
}
