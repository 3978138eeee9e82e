package volume

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/lullwake/lullwake/internal/snapshot"
	"github.com/lullwake/lullwake/internal/testkit/chunks"
	"github.com/lullwake/lullwake/internal/tree"
)

func free(context.Context) (Options, func(), error) { return Options{}, func() {}, nil }

func agree() error { return nil }

// rig is a volume and its store.
type rig struct {
	Volume
	t     require.TestingT
	root  string
	store *chunks.Store
}

func rigAt(t require.TestingT, root string, store *chunks.Store) *rig {
	r := &rig{Volume: Volume{Dir: filepath.Join(root, "workspace"), State: filepath.Join(root, "state"), cacheInMemory: true}, t: t, root: root, store: store}
	require.NoError(t, os.MkdirAll(r.Dir, 0o755))
	return r
}

func newRig(t *testing.T) *rig { return rigAt(t, scratchFor(t), chunks.New()) }

// scratchFor is in memory where it can be, since a restore syncs its whole volume.
func scratchFor(t *testing.T) string {
	dir, err := os.MkdirTemp("/dev/shm", "volume")
	if err != nil {
		dir, err = os.MkdirTemp("", "volume")
	}
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, tree.RemoveAll(context.Background(), dir)) })
	return dir
}

// fork returns an empty volume with the same store.
func (r *rig) fork() *rig {
	root, err := os.MkdirTemp(r.root, "fork")
	require.NoError(r.t, err)
	return rigAt(r.t, root, r.store)
}

func (r *rig) path(name string) string { return filepath.Join(r.Dir, name) }

func (r *rig) sh(script string) {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = r.Dir
	output, err := cmd.CombinedOutput()
	require.NoError(r.t, err, "%s", output)
}

func noise(seed byte, size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b)
	return b
}

func (r *rig) write(name string, content []byte) {
	require.NoError(r.t, os.MkdirAll(filepath.Dir(r.path(name)), 0o755))
	require.NoError(r.t, os.WriteFile(r.path(name), content, 0o644))
}

func (r *rig) capture() snapshot.ID {
	root, err := r.Capture(context.Background(), r.store, free)
	require.NoError(r.t, err)
	require.NoError(r.t, r.store.Finish(context.Background(), root))
	return root
}

func (r *rig) try(root snapshot.ID) error {
	err := r.Restore(context.Background(), r.store, root, free, agree)
	require.NoDirExists(r.t, r.state(stageFolder))
	return err
}

func (r *rig) restore(root snapshot.ID) { require.NoError(r.t, r.try(root)) }

func (r *rig) describe() []string { return describe(r.t, r.Dir) }

// describe has a line for each name under dir, with all that a restore must get right. It shares no
// code with a capture.
func describe(t require.TestingT, dir string) (lines []string) {
	firstNames := map[uint64]string{}
	var visit func(name string)
	visit = func(name string) {
		path := filepath.Join(dir, name)
		info, err := os.Lstat(path)
		require.NoError(t, err)
		line := fmt.Sprintf("%q %v %d.%09d", name, info.Mode(), info.ModTime().Unix(), info.ModTime().Nanosecond())
		if inode := info.Sys().(*syscall.Stat_t).Ino; firstNames[inode] != "" {
			line += fmt.Sprintf(" is %q", firstNames[inode])
		} else {
			firstNames[inode] = name
		}
		if shut := info.Mode().Perm()&mayList != mayList; shut && os.Geteuid() != 0 && (info.IsDir() || info.Mode().IsRegular()) {
			require.NoError(t, os.Chmod(path, info.Mode()|mayList))
			defer func() { require.NoError(t, os.Chmod(path, info.Mode())) }()
		}
		var entries []os.DirEntry
		switch {
		case info.IsDir():
			entries, err = os.ReadDir(path)
		case info.Mode().IsRegular():
			line += describeContent(t, path)
		case info.Mode()&os.ModeSymlink != 0:
			var target string
			target, err = os.Readlink(path)
			line += fmt.Sprintf(" to %q", target)
		}
		require.NoError(t, err)
		lines = append(lines, line)
		for _, e := range entries {
			visit(filepath.Join(name, e.Name()))
		}
	}
	visit(".")
	return lines
}

func describeContent(t require.TestingT, path string) (text string) {
	f, err := os.Open(path)
	require.NoError(t, err)
	defer f.Close()
	for end := int64(0); ; {
		start, err := f.Seek(end, unix.SEEK_DATA)
		if err != nil {
			size, _ := f.Seek(0, 2)
			return fmt.Sprint(text, " size ", size)
		}
		end, err = f.Seek(start, unix.SEEK_HOLE)
		require.NoError(t, err)
		data := make([]byte, end-start)
		_, err = f.ReadAt(data, start)
		require.NoError(t, err)
		text += fmt.Sprintf(" %d-%d:%.4x", start, end, sha256.Sum256(data))
	}
}
