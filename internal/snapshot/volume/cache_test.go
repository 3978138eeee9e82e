package volume

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/lullwake/lullwake/internal/snapshot"
	"github.com/lullwake/lullwake/internal/testkit/chunks"
)

// awaitTick returns once the file system's clock has passed all changes so far.
func (r *rig) awaitTick() {
	now := func() time.Time {
		w := r.newCacheWriter(nil)
		defer w.close(false)
		require.NoError(r.t, w.err)
		return w.began
	}
	require.NoError(r.t, os.MkdirAll(r.State, 0o700))
	for began := now(); !now().After(began); {
		time.Sleep(time.Millisecond)
	}
}

// trusted lists the files that the next capture would not read.
func (r *rig) trusted() (names []string) {
	known := r.openCache()
	defer known.close()
	f, err := openFolder(r.Dir)
	require.NoError(r.t, err)
	defer f.close()
	all, err := f.names()
	require.NoError(r.t, err)
	return slices.DeleteFunc(all, func(name string) bool {
		n, err := f.stat(name)
		require.NoError(r.t, err)
		return known.find([]string{name}, n) == nil
	})
}

func TestTheCacheTrustsOnlyWhatCannotHaveChanged(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.sh("for f in disguised mapped plain; do echo $f >$f; done")
	var mapped unix.Stat_t
	require.NoError(t, unix.Stat(r.path("mapped"), &mapped))
	r.awaitTick()
	_, err := r.Capture(t.Context(), r.store, func(context.Context) (Options, func(), error) {
		return Options{Mapped: map[uint64]bool{mapped.Ino: true}}, func() {}, nil
	})
	require.NoError(t, err)
	require.Equal(t, []string{"disguised", "plain"}, r.trusted())

	r.sh("touch -r disguised ../time; echo DISGUISED >disguised; touch -r ../time disguised")
	require.Equal(t, []string{"plain"}, r.trusted())

	next := r.newCacheWriter(nil)
	next.close(false)
	require.Zero(t, next.fingerprint(node{traits: traits{Type: snapshot.File}, changed: next.began}), "it may change again within this tick")

	cache, err := os.ReadFile(r.state(cacheFile))
	require.NoError(t, err)
	cache[len(cache)-9]++
	require.NoError(t, os.WriteFile(r.state(cacheFile), cache, 0o600))
	require.Empty(t, r.trusted())
}

func TestAFileThatWasMappedAfterItWasCachedIsRead(t *testing.T) {
	t.Parallel()
	for _, stillMapped := range []bool{true, false} {
		for _, rollback := range []bool{true, false} {
			r := newRig(t)
			if !stillMapped && !inMemory(r.Dir) {
				continue
			}
			r.write("file", []byte("old"))
			r.awaitTick()
			first := r.capture()
			require.Equal(t, []string{"file"}, r.trusted())

			f, err := os.OpenFile(r.path("file"), os.O_RDWR, 0)
			require.NoError(t, err)
			page, err := unix.Mmap(int(f.Fd()), 0, 3, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
			require.NoError(t, err)
			require.Equal(t, "old", string(page)) // After a read, a write to tmpfs does not fault.
			copy(page, "new")
			var s unix.Stat_t
			require.NoError(t, errors.Join(unix.Fstat(int(f.Fd()), &s), unix.Munmap(page), f.Close()))

			// Each of the two guards is tried without the other.
			r.cacheInMemory = stillMapped
			hold := func(context.Context) (Options, func(), error) {
				return Options{Mapped: map[uint64]bool{s.Ino: stillMapped}}, func() {}, nil
			}
			if rollback {
				require.NoError(t, r.Restore(t.Context(), r.store, first, hold, agree))
				r.sh("grep old file")
				continue
			}
			second, err := r.Capture(t.Context(), r.store, hold)
			require.NoError(t, err)
			fork := r.fork()
			fork.restore(second)
			fork.sh("grep new file")
		}
	}
}

func TestWhatIsCachedIsSentToAStoreThatLacksIt(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.write("big", noise(1, 2<<20))
	r.awaitTick()
	root := r.capture()
	require.Equal(t, []string{"big"}, r.trusted())
	r.store = chunks.New()
	require.Equal(t, root, r.capture())
}

func TestARestorePrimesTheCache(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.sh("echo a >a; echo b >b; ln b c")
	root, fork := r.capture(), r.fork()
	fork.restore(root)
	// On a coarse clock these may be too recent, so it is primed again as the restore did.
	require.FileExists(t, fork.state(cacheFile))
	require.NoError(t, os.Remove(fork.state(cacheFile)))
	fork.awaitTick()
	w, err := fork.walk()
	require.NoError(t, err)
	defer w.close()
	d, err := snapshot.Open(t.Context(), r.store, root)
	require.NoError(t, err)
	w.prime(newCursor(d))
	require.Equal(t, []string{"a", "b", "c"}, fork.trusted())
	require.Equal(t, root, fork.capture())
}

func TestOnlyWhatDiffersIsMoved(t *testing.T) {
	t.Parallel()
	r, big := newRig(t), noise(1, 12<<20)
	r.write("big", big)
	for i := range 3000 {
		r.write(fmt.Sprintf("%d/%d", i/100, i), fmt.Appendf(big[i:i+500:i+500], "%d", i))
	}
	first := r.capture()
	put, _ := r.store.Traffic()
	require.Greater(t, put, 13<<20)

	r.write("7/777", []byte("changed"))
	r.capture()
	put, _ = r.store.Traffic()
	require.Less(t, put, snapshot.MaxPiece)

	// With a cache or without, a rollback fetches little but the tree, and replaces only that file.
	for _, cached := range []bool{true, false} {
		if r.write("7/777", []byte("again")); !cached {
			require.NoError(t, os.Remove(r.state(cacheFile)))
		}
		r.sh("chmod 600 big")
		before, err := os.Stat(r.path("big"))
		require.NoError(t, err)
		r.store.Traffic()
		r.restore(first)
		_, fetched := r.store.Traffic()
		require.Less(t, fetched, snapshot.MaxPiece)
		after, err := os.Stat(r.path("big"))
		require.NoError(t, err)
		require.True(t, os.SameFile(before, after))
		require.Equal(t, first, r.capture())
	}

	r.write("big", slices.Insert(big, 1000, 'x'))
	r.capture()
	put, _ = r.store.Traffic()
	require.Less(t, put, 2*snapshot.MaxChunk, "an insertion moves no later boundary")
}
