package runner_test

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/snapshot"
	"github.com/lullwake/lullwake/internal/testkit/chunks"
	"github.com/lullwake/lullwake/internal/wire"
)

func TestSnapshotsWithoutPrivileges(t *testing.T) {
	s, store := unprivileged(t, "077"), chunks.New()
	t.Cleanup(func() { _ = exec.Command("chmod", "-R", "u+rwx", s.root).Run() })
	s.sh(`mkdir -p shut/inner readonly; echo a | tee secret shut/inner/f readonly/f; ln secret readonly/link
		chmod 0 secret shut/inner/f shut/inner shut; chmod 555 readonly .`)
	root := s.snap(store)
	require.Equal(t, "d---------\n", s.sh("ls -ld shut | cut -c1-10"))
	for _, change := range []string{
		"chmod -R u+rwx .; rm -r *",
		"chmod -R u+rwx .; echo b | tee shut/inner/f readonly/new; mkdir -p added/in; chmod 0 added/in added shut/inner shut readonly .",
	} {
		s.sh(change)
		require.NoError(t, s.rollBack(store, root))
		require.Equal(t, root, s.snap(store), change)
	}
	if os.Getuid() != 0 {
		return
	}

	// What belongs to another user fails it at the last moves.
	s.sh("chmod u+w . readonly; echo b >readonly/f; echo new >added")
	require.NoError(t, os.Mkdir(s.path("theirs"), 0o755))
	before := s.snap(store)
	err := s.rollBack(store, root)
	requireFailure(t, "permission_denied", err)
	require.ErrorContains(t, err, `"theirs"`)
	require.Equal(t, before, s.snap(store))
}

func TestSnapshotsOnAFullVolume(t *testing.T) {
	t.Parallel()
	s, store := newSandbox(t), chunks.New()
	s.inNamespaces(0, "mkdir -p root && mount -t tmpfs -o size=16m tmpfs root")
	s.serve()
	s.attach()
	s.sh("head -c 3000000 /dev/urandom >big; echo old >small")
	root := s.snap(store)
	s.exec(shell("rm big; echo new >small; cat /dev/zero >filler"))
	for _, room := range []string{"true", "truncate -s -1000000 filler"} {
		s.sh(room)
		before := s.snap(store)
		err := s.rollBack(store, root)
		requireFailure(t, "disk_full", err)
		require.ErrorContains(t, err, "the volume is full")
		require.Equal(t, before, s.snap(store))
	}
	s.sh("rm filler")
	require.NoError(t, s.rollBack(store, root))
	require.Equal(t, root, s.snap(store))
}

func TestSnapshotsLeaveOtherVolumesAlone(t *testing.T) {
	origin, s, store := attached(t), newSandbox(t), chunks.New()
	const data = `'root/workspace/in/the data'`
	s.inNamespaces(0, "mkdir -p "+data+" && mount -t tmpfs tmpfs "+data)
	s.serve()
	s.attach()
	s.sh("echo old | tee file 'in/the data/file'")
	root := s.snap(store)
	summary, err := snapshot.Walk(t.Context(), store, root, func(snapshot.ID, int) error { return nil })
	require.NoError(t, err)
	require.EqualValues(t, 1, summary.Files)
	s.sh("echo new | tee file 'in/the data/file'")
	require.NoError(t, s.rollBack(store, root))
	require.Equal(t, "old\nnew\n", s.sh("cat file in/*/file"))

	for _, line := range []string{"true", "mkdir -p 'in/the data'"} {
		origin.sh(line)
		require.ErrorContains(t, s.rollBack(store, origin.snap(store)), "another volume is mounted there")
		require.Equal(t, "old\nnew\n", s.sh("cat file in/*/file"))
	}
}

// asMapper makes the test binary add one to the first byte of a file, through a mapping, at its start and for each byte of its input.
const asMapper = "LULLWAKE_TEST_AS_MAPPER"

func init() {
	if path := os.Getenv(asMapper); path != "" {
		fd, _ := syscall.Open(path, syscall.O_RDWR, 0)
		mapped, _ := syscall.Mmap(fd, 0, 1, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
		for n := 1; n > 0; n, _ = os.Stdin.Read(make([]byte, 1)) {
			mapped[0]++
		}
		os.Exit(0)
	}
}

func TestASnapshotHasWhatWasWrittenThroughAMapping(t *testing.T) {
	s, store := attached(t), chunks.New()
	s.sh("printf 0 >db")
	key := s.begin(wire.Work{Exec: &wire.Exec{Argv: []string{self()}, Env: map[string]string{asMapper: "db"}, StdinOpen: true}})
	eventually(t, "it has written", func() bool { return s.read("db") == "1" })
	time.Sleep(20 * time.Millisecond) // A file that has just changed is read again anyway.
	first := s.snap(store)
	s.wait(s.begin(wire.Work{Steer: &wire.Steer{Op: wire.SteerInput, Target: key, Data: []byte("\n")}})).requireEnd(t, wire.OK, "")
	eventually(t, "it has written again", func() bool { return s.read("db") == "2" })
	require.NotEqual(t, first, s.snap(store))
}
