package harness

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/bucket"
	"github.com/lullwake/lullwake/internal/dev/child"
	"github.com/lullwake/lullwake/test/harness/s3"
)

// It is a variable because the last release's worker, which some tests start, knows no such flag.
const snapshotVariable = "LULLWAKE_SNAPSHOT_URL="

// WithSnapshots gives the workers another store than the stack's folder, or with "" none. env has its keys.
func WithSnapshots(url string, env ...string) Option {
	return func(o *options) { o.snapshots = append([]string{snapshotVariable + url}, env...) }
}

func (s *Stack) giveSnapshotStore(o options) {
	if s.Worker.env = o.snapshots; o.snapshots == nil {
		s.SnapshotDir = s.path("snapshots")
		s.Worker.env = []string{snapshotVariable + bucket.FolderURL(s.SnapshotDir)}
	}
}

// S3 is a real S3 server, which a test may kill, freeze and start again.
type S3 struct {
	*s3.Server
	*Process
}

// Start starts it again.
func (s *S3) Start() { s.Process.Start() }

// StartS3 starts one that ends with the test. It needs micromamba, so it is for the tags interop and cluster.
func StartS3(t testing.TB) *S3 {
	t.Helper()
	installing.Lock()
	server, err := s3.Open(context.Background(), t.TempDir())
	installing.Unlock()
	require.NoError(t, err)
	p := &Process{t: t, name: "garage", logPath: server.LogPath(), launch: func() (*child.Process, func() bool, error) {
		run, err := server.Start(context.Background())
		return run, func() bool { return true }, err
	}}
	t.Cleanup(func() {
		assert.NoError(t, p.end())
		_ = server.Close()
	})
	p.Start()
	return &S3{server, p}
}
