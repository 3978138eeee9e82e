//go:build linux && !cluster

package load

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

func TestSnapshotsNeedNoMoreMemoryForALargerWorkspace(t *testing.T) {
	t.Parallel()
	for name, shape := range map[string]struct{ files, each int }{
		"bytes": {5, size(64<<20, 1<<30)},
		"files": {size(4_000, 200_000), 200},
	} {
		t.Run(name, func(t *testing.T) {
			stack := harness.Start(t)
			h := newHeavy(t, stack.Conn, name)
			workspace := strings.TrimSpace(*h.ok(h.Exec("pwd")).Stdout)
			fillWithNoise(t, filepath.Join(workspace, "tree"), shape.files, shape.each)
			sum := func() string { return *h.ok(h.Exec("find tree -type f -exec cksum {} + | sort | cksum")).Stdout }
			runner := h.runnerPid()
			watched := func(what string, request events.Request) events.Result {
				// A worker's transfers share 80 MiB of packs, which Go's collector doubles.
				checks := []func(){watchPeak(t, "the runner", runner, memoryCap()/2), watchPeak(t, "the worker", stack.Worker.Pid(), 2*memoryCap())}
				began := time.Now()
				result := h.ok(h.Send(request))
				t.Logf("%s of %d files and %d MiB took %s", what, shape.files, shape.files*shape.each>>20, time.Since(began).Round(time.Millisecond))
				for _, check := range checks {
					check()
				}
				return result
			}

			first := watched("A snapshot", &events.SnapshotCreate{})
			require.EqualValues(t, shape.files, *first.Files)
			require.Greater(t, *first.Added, int64(shape.files*shape.each))
			h.ok(h.Exec("echo new >tree/0/small"))
			want := sum()
			second := watched("Another", &events.SnapshotCreate{})
			require.Less(t, *second.Added, int64(1<<20))

			require.NoError(t, os.RemoveAll(filepath.Join(workspace, "tree")))
			watched("A restore", &events.SnapshotRestore{Snapshot: second.Snapshot})
			require.Equal(t, want, sum())
			watched("A rollback by one file", &events.SnapshotRestore{Snapshot: first.Snapshot})
			require.NoFileExists(t, filepath.Join(workspace, "tree/0/small"))
			h.forceClose()
		})
	}
}

// fillWithNoise makes files that neither shrink nor repeat, 100 to a folder.
func fillWithNoise(t *testing.T, dir string, files, each int) {
	noise, block := rand.NewChaCha8([32]byte{}), make([]byte, min(each, 1<<20))
	for i := range files {
		folder := filepath.Join(dir, fmt.Sprint(i/100))
		if i%100 == 0 {
			require.NoError(t, os.MkdirAll(folder, 0o755))
		}
		f, err := os.Create(filepath.Join(folder, fmt.Sprint("file-", i)))
		require.NoError(t, err)
		for range each / len(block) {
			_, _ = noise.Read(block)
			_, err := f.Write(block)
			require.NoError(t, err)
		}
		require.NoError(t, f.Close())
	}
}
