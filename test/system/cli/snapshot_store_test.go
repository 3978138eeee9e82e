package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/bucket"
	"github.com/lullwake/lullwake/pkg/events"
)

func TestSnapshotsAreListedAndExtractedWithOnlyTheStore(t *testing.T) {
	u := newUser(t)
	offline := func(args ...string) *run {
		r := u.command(append([]string{"snapshot", "--snapshot-url", bucket.FolderURL(u.stack.SnapshotDir)}, args...)...)
		r.Env = []string{"HOME=" + u.dir}
		return r
	}
	u.sh("mkdir d; echo " + u.name + " > d/f; chmod 751 d/f; ln -s d/f link")
	id := strings.TrimSpace(u.command("snapshot", "create", u.name, "--name", "v1", "-l", "kind=good").ok())
	online := decode[events.Snapshot](t, u.command("snapshot", "show", id, "-o", "json").ok())

	assert.Equal(t, []events.Snapshot{online}, decode[[]events.Snapshot](t, offline("ls", u.name, "-l", "kind=good", "-o", "json").ok()))
	assert.Equal(t, online, decode[events.Snapshot](t, offline("show", u.name+"/v1", "-o", "json").ok()))
	assert.Contains(t, offline("show", id, "--tenant", "other").fails(1), "there is no snapshot "+id)
	assert.Contains(t, u.command("snapshot", "extract", id, "out").fails(1), "give --snapshot-url")

	offline("extract", id, "out").ok()
	content, err := os.ReadFile(filepath.Join(u.dir, "out", "link"))
	require.NoError(t, err)
	assert.Equal(t, u.name+"\n", string(content))
	info, err := os.Stat(filepath.Join(u.dir, "out", "d", "f"))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o751), info.Mode())
	assert.Contains(t, offline("extract", id, "out").fails(1), "empty")

	manifests, err := filepath.Glob(filepath.Join(u.stack.SnapshotDir, "*", "*", id+".*"))
	require.NoError(t, err)
	packs, err := filepath.Glob(filepath.Join(filepath.Dir(manifests[0]), "*.pack"))
	require.NoError(t, err)
	require.NoError(t, os.Remove(packs[0]))
	assert.Contains(t, offline("extract", id, "again").fails(1), filepath.Base(packs[0])+" is not in the store")
	assert.NoDirExists(t, filepath.Join(u.dir, "again"))
}
