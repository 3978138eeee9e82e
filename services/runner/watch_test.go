package runner_test

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

func (s *sandbox) watch(path string, recursive bool) string {
	return s.begin(wire.Work{File: &wire.File{Op: wire.FileWatch, Path: path, Recursive: recursive, MaxSize: 1 << 30}})
}

// changesSoFar makes a last change in the workspace, and returns those that a watch of it reported before.
func (s *sandbox) changesSoFar(key string) []string {
	s.t.Helper()
	r, last := s.of(key), newKey()
	from := max(1, s.seen(key))
	require.NoError(s.t, os.Mkdir(s.path(last), 0o755))
	for len(r.changes) == 0 || r.changes[len(r.changes)-1].Path != last {
		require.Empty(s.t, r.Outcome.Outcome, "the watch has ended: %s", r.Message)
		s.Ack(s.next().Offset)
	}
	return lines(r.changes[from : len(r.changes)-1])
}

// seen counts the changes up to the last that changesSoFar made.
func (s *sandbox) seen(key string) int {
	for i, change := range slices.Backward(s.of(key).changes) {
		if len(change.Path) == len(key) {
			return i + 1
		}
	}
	return 0
}

func lines(changes []events.FileChange) (all []string) {
	for _, change := range changes {
		all = append(all, strings.TrimSpace(string(change.Kind)+" "+change.Path))
	}
	return all
}

func TestAWatchReportsTheRunnersOwnWriteAsOneChange(t *testing.T) {
	s := attached(t)
	s.sh("mkdir d; echo old > d/old")
	key := s.watch("", true)
	for _, c := range []struct {
		f    wire.File
		want string
	}{
		{wire.File{Op: wire.FileWrite, Path: "d/new", Content: []byte("a")}, "create d/new"},
		{wire.File{Op: wire.FileWrite, Path: "d/new", Content: []byte("b")}, "write d/new"},
		{wire.File{Op: wire.FileWrite, Path: "d/old", Content: make([]byte, 1<<20)}, "write d/old"},
		{wire.File{Op: wire.FileEdit, Path: "d/new", Old: "b", New: "c"}, "write d/new"},
		{wire.File{Op: wire.FileRemove, Path: "d/new"}, "remove d/new"},
	} {
		s.file(c.f).requireEnd(t, wire.OK, "")
		require.Equal(t, []string{c.want}, s.changesSoFar(key))
	}
	require.Equal(t, events.ChangeReady, s.of(key).changes[0].Kind)
	require.NoError(t, s.Cancel(t.Context(), key))
	s.wait(key).requireEnd(t, wire.Cancelled, "")
}

func TestARecursiveWatchFollowsFolders(t *testing.T) {
	s := attached(t)
	deep, flat := s.watch("", true), s.watch("", false)
	s.sh("mkdir -p ../tree/b/c; : > ../tree/b/c/f; mv ../tree a")
	require.Equal(t, []string{"create a", "create a/b", "create a/b/c", "create a/b/c/f"}, s.changesSoFar(deep))
	s.sh("mv a z")
	require.Equal(t, []string{"rename a", "create z", "create z/b", "create z/b/c", "create z/b/c/f"}, s.changesSoFar(deep))
	s.sh("echo more >> z/b/c/f")
	require.Equal(t, []string{"write z/b/c/f"}, s.changesSoFar(deep))
	s.sh("mv z ../gone; echo more >> ../gone/b/c/f")
	require.Equal(t, []string{"rename z"}, s.changesSoFar(deep))

	s.sh("for i in 1 2 3 4 5 6 7 8 9; do mkdir -p n/$i/x; : > n/$i/x/f; done")
	made := s.changesSoFar(deep)
	require.Len(t, made, 1+9*3, "each is made once")

	s.changesSoFar(flat)
	require.NotContains(t, strings.Join(lines(s.of(flat).changes), " "), "/")
}

func TestAWatchOfAFileOutlivesItsReplacement(t *testing.T) {
	s := attached(t)
	s.sh("mkdir d; : > d/f")
	key := s.watch("d/f", false)
	s.sh(": > d/other")
	s.file(wire.File{Op: wire.FileWrite, Path: "d/f"}).requireEnd(t, wire.OK, "")
	s.sh("rm d/f d/other; rmdir d")
	require.Equal(t, []string{"ready", "write f", "remove f"}, lines(s.wait(key).requireEnd(t, wire.Failed, "not_found").changes))
	s.wait(s.watch("d", false)).requireEnd(t, wire.Failed, "not_found")
}

func TestAWatchSaysWhenItHasMissedChanges(t *testing.T) {
	s := attached(t)
	s.sh(": > a; : > b")
	capped := s.begin(wire.Work{File: &wire.File{Op: wire.FileWatch, MaxSize: 2000}})
	s.sh("mkdir 1 2 3 4 5")
	require.Contains(t, s.wait(capped).requireEnd(t, wire.Failed, "too_large").Message, "missed")

	setting, err := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	queued, _ := strconv.Atoi(strings.TrimSpace(string(setting)))
	if err != nil || queued > 1<<17 {
		t.Skip("the system's queue of changes cannot be filled")
	}
	key := s.watch("", true)
	require.NoError(t, s.cmd.Process.Signal(syscall.SIGSTOP))
	// The kernel merges a change with the one before, so two files take turns.
	for i := range 2 * queued {
		require.NoError(t, os.Chmod(s.path([]string{"a", "b"}[i%2]), 0o644))
	}
	require.NoError(t, os.Mkdir(s.path("unseen"), 0o755))
	require.NoError(t, s.cmd.Process.Signal(syscall.SIGCONT))
	for !slices.Contains(lines(s.of(key).changes), "missed") {
		s.Ack(s.next().Offset)
	}
	s.changesSoFar(key)
	s.sh(": > unseen/f")
	require.Equal(t, []string{"create unseen/f"}, s.changesSoFar(key))
}
