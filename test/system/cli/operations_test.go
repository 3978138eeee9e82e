//go:build !cluster

package cli_test

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

func TestEveryAlertHasItsSection(t *testing.T) {
	names := func(file, pattern string) (found []string) {
		text, err := os.ReadFile("../../../" + file)
		require.NoError(t, err)
		for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
			found = append(found, string(match[1]))
		}
		require.NotEmpty(t, found, file)
		return found
	}
	assert.ElementsMatch(t,
		names("deploy/kustomize/components/monitoring/rules.yaml", `alert: (\w+)`),
		names("docs/operations.md", `\n### (Lullwake\w+)\n\n\w`))
}

// The restore of docs/operations.md: NATS from a copy, a Temporal namespace that has never seen the
// sessions, and the sandboxes as they are now.
func TestRestoringABackup(t *testing.T) {
	t.Parallel()
	old := harness.Start(t, harness.OwnNATS())
	session, late := old.Session(t, "kept"), old.Session(t, "late")
	once := &events.Exec{Command: events.Command{Argv: []string{"sh", "-c", "echo before >> f"}}}
	session.SendAs("once", once, nil)
	session.OK("once")
	session.OK(session.Send(&events.SessionSuspend{}))

	backup, natsOf := filepath.Join(t.TempDir(), "backup"), func(s *harness.Stack) string { return filepath.Join(filepath.Dir(s.ConfigFile), "nats") }
	old.NATS.Kill()
	require.NoError(t, os.CopyFS(backup, os.DirFS(natsOf(old))))
	old.NATS.Start()
	session.Run("echo after >> f")
	session.OK(session.Send(&events.SessionSuspend{}))
	late.Run("echo late > f")
	late.OK(late.Send(&events.SessionSuspend{}))
	for _, p := range []*harness.Process{old.Ingest, old.Worker, old.Watcher, old.NATS} {
		p.Kill()
	}

	sandboxes := []string{"--local-dir", old.LocalDir}
	restored := harness.Start(t, harness.OwnNATS(), harness.WithFlags(harness.Worker, sandboxes...), harness.WithFlags(harness.Watcher, sandboxes...),
		harness.Without(harness.Ingest), harness.Without(harness.Worker))
	restored.NATS.Kill()
	require.NoError(t, os.RemoveAll(natsOf(restored)))
	require.NoError(t, os.CopyFS(natsOf(restored), os.DirFS(backup)))
	restored.NATS.Start()
	restored.Ingest.Start()
	restored.Worker.Start()

	session = restored.Session(t, "kept")
	session.SendAs("once", once, nil)
	session.AwaitResults("once", 2)
	assert.Equal(t, "before\nafter\n", session.Run("cat f"), "the files are the latest, and an id from before the backup is known")
	assert.Equal(t, "late\n", restored.Session(t, "late").Run("cat f"), "a session that the backup lacks finds its sandbox")
}
