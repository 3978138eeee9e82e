package volume

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const nobody = 65534

// unprivileged calls use as the owner of the rig's folders, whom permissions bind even if the test is root's.
func (r *rig) unprivileged(use func()) {
	if self == 0 {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		require.NoError(r.t, unix.Setfsuid(nobody))
		defer func() { require.NoError(r.t, unix.Setfsuid(0)) }()
	}
	use()
}

func (r *rig) giveAway() {
	if self == 0 {
		r.sh(fmt.Sprintf("chown -R %d ..", nobody))
	}
}

func (r *rig) inState(pattern string) []string {
	paths, err := filepath.Glob(r.state(pattern))
	require.NoError(r.t, err)
	return paths
}

func TestWhatCannotBeRemovedStopsNoLaterRestore(t *testing.T) {
	t.Parallel()
	if self != 0 {
		t.Skip("only root can make another user's folder")
	}
	r := newRig(t)
	r.sh("echo kept >kept; ln kept link")
	root, want := r.capture(), r.describe()
	r.sh("mkdir added; echo mine >added/a; echo mine >added/z")
	r.giveAway()
	r.sh("mkdir -m 755 added/foreign; echo theirs >added/foreign/file")
	r.unprivileged(func() {
		r.restore(root)
		r.restore(root)
		require.NoError(t, r.Recover(t.Context()))
	})
	require.Equal(t, want, r.describe())
	require.Len(t, r.inState(trashPrefix+"*/old/*/*"), 1, "only the other user's folder is left")
	require.Empty(t, r.inState(trashPrefix+"*/scratch"), "no link to a file in use is left")
	r.restore(root)
	require.Empty(t, r.inState(trashPrefix+"*"))
}

func TestAStageThatCannotBeSetAsideIsKept(t *testing.T) {
	t.Parallel()
	for _, restarted := range []bool{false, true} {
		r := newRig(t)
		root := r.capture()
		r.sh("echo only >a; echo b >b")
		r.giveAway()
		r.unprivileged(func() {
			// The plan breaks off after it has taken a out, in both directions, and the stage cannot be renamed.
			require.ErrorIs(t, r.Restore(t.Context(), r.store, root, free, func() error {
				require.NoError(t, os.WriteFile(r.staged(planFile), []byte(`{"op":"enter","name":"d29ya3NwYWNl"}
					{"op":"swap","name":"YQ==","staged":"1","old":{}}`), 0o600))
				return os.Chmod(r.State, 0o500)
			}), ErrPartial)
			require.FileExists(t, r.staged("old/1"))
			require.ErrorIs(t, r.Restore(t.Context(), r.store, root, free, agree), errIntent)
			require.ErrorIs(t, r.Recover(t.Context()), ErrPartial)
			require.FileExists(t, r.staged("old/1"))
		})
		require.NoError(t, os.Chmod(r.State, 0o700))
		if restarted {
			require.NoError(t, os.WriteFile(r.path("b"), []byte("used since"), 0o600))
			require.ErrorIs(t, r.Recover(t.Context()), errIntent, "the intent is not tried again")
			r.sh("grep since b")
		}
		r.restore(root)
		r.sh("grep only ../state/unfinished-*/old/1")
	}
}
