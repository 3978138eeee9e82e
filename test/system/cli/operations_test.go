//go:build !cluster

package cli_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/store"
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
	hour, never := new(events.Duration(time.Hour)), new(events.Duration(0))
	timers := map[string][2]*events.SessionOpen{
		"deadline": {{Deadline: &events.Deadline{After: hour}}, {Deadline: &events.Deadline{After: never}}},
		"lifetime": {{MaxLifetime: hour}, {MaxLifetime: never}},
		"asleep":   {{MaxAsleep: hour}, {MaxAsleep: never}},
	}
	for name, opens := range timers {
		timed := old.Session(t, name)
		timed.Send(opens[0])
		timed.Exec("echo kept > f")
		timed.OK(timed.Send(&events.SessionSuspend{}))
	}
	require.NoError(t, store.New(old.Conn).SaveLinks(t.Context(), session.Address, &store.Links{Links: []store.Link{{ID: "revoked"}}}))

	// These wait in the backup. The close is cancelled afterwards, and the others are carried out.
	old.Worker.Stop()
	session.SendAs("remove", &events.FileRemove{Path: "g"}, nil)
	session.SendAs("shorten", timers["lifetime"][0], nil)
	session.SendAs("close", &events.SessionClose{}, nil)

	backup, natsOf := filepath.Join(t.TempDir(), "backup"), func(s *harness.Stack) string { return filepath.Join(filepath.Dir(s.ConfigFile), "nats") }
	old.NATS.Kill()
	require.NoError(t, os.CopyFS(backup, os.DirFS(natsOf(old))))
	old.NATS.Start()
	session.Send(&events.Cancel{Source: harness.Source, ID: "close"})
	old.Worker.Start()
	session.Send(timers["lifetime"][1])
	for name, opens := range timers {
		timed := old.Session(t, name)
		timed.OK(timed.Send(opens[1]))
	}
	session.Run("echo after >> f; echo again > g")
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

	// It is a day later, by the records.
	streams, err := store.Open(t.Context(), restored.Conn)
	require.NoError(t, err)
	recordOf := func(name string) *record.Record {
		r, err := streams.Record(t.Context(), events.Address{Tenant: session.Tenant, Session: name})
		require.NoError(t, err)
		return r
	}
	for name := range timers {
		r := recordOf(name)
		for _, at := range []*time.Time{&r.OpenedAt, &r.ChangedAt, &r.Deadline.At} {
			if !at.IsZero() {
				*at = at.AddDate(0, 0, -1)
			}
		}
		require.NoError(t, streams.SaveRecord(t.Context(), events.Address{Tenant: session.Tenant, Session: name}, r))
	}
	restored.Worker.Start()
	for name := range timers {
		timed := restored.Session(t, name)
		// A cancel has the session look at its timers, and wakes nothing.
		timed.Result(timed.Send(&events.Cancel{Source: harness.Source, ID: "nothing"}))
		assert.Zero(t, recordOf(name).ClosesAt(), name)
		assert.Equal(t, "kept\n", timed.Run("cat f"), name)
	}
	links, err := streams.Links(t.Context(), session.Address)
	require.NoError(t, err)
	assert.Empty(t, links.Links)

	session = restored.Session(t, "kept")
	session.SendAs("once", once, nil)
	session.AwaitResults("once", 2)
	assert.Equal(t, "before\nafter\n", session.Run("cat f"), "the files are the latest, and an id from before the backup is known")
	for _, id := range []string{"remove", "close"} {
		assert.Equal(t, events.ReasonExpired, session.Result(id).Reason, id)
	}
	session.OK("shorten")
	assert.Zero(t, recordOf("kept").ClosesAt(), "a timer that was waiting in the backup")
	assert.Equal(t, "again\n", session.Run("cat g"))
	assert.Equal(t, "late\n", restored.Session(t, "late").Run("cat f"), "a session that the backup lacks finds its sandbox")

	// What is asked for now holds, whoever starts later.
	session.OK(session.Send(timers["lifetime"][0]))
	restored.Worker.Stop()
	restored.Worker.Start()
	session.OK(session.Send(&events.SessionSuspend{}))
	assert.Equal(t, time.Hour, recordOf("kept").MaxLifetime)
	session.OK(session.Send(&events.SessionClose{}))
}

func TestAFullAuditRecordStopsWorkAndKeepsItsEntries(t *testing.T) {
	t.Parallel()
	stack := harness.Start(t)
	session := stack.NewSession(t)
	first := session.Exec("true")
	session.OK(session.Send(&events.SessionSuspend{}))
	firstIsAudited := func() bool {
		entries, _, err := store.New(stack.Conn).AuditPage(t.Context(), session.Tenant, events.AuditFilter{ID: first}, 1)
		return err == nil && len(entries) == 1
	}
	session.Await("the first entry", firstIsAudited)

	stack.Worker.Stop()
	js, err := jetstream.New(stack.Conn)
	require.NoError(t, err)
	stream, err := js.Stream(t.Context(), store.AuditStream(session.Tenant))
	require.NoError(t, err)
	full := stream.CachedInfo()
	full.Config.MaxBytes = int64(full.State.Bytes) + 1
	_, err = js.UpdateStream(t.Context(), full.Config)
	require.NoError(t, err)
	stack.Worker.Start()

	refused := session.Result(session.Exec("true"))
	assert.Equal(t, events.ReasonQuota, refused.Reason)
	assert.Contains(t, refused.Message, "audit record")
	session.OK(session.Send(&events.SessionOpen{Deadline: &events.Deadline{After: new(events.Duration(time.Hour))}}))
	session.OK(session.Send(&events.SessionClose{}))
	session.Await("the close to be logged", func() bool { return strings.Contains(stack.Worker.Log(), `"action":"session.close"`) })
	assert.True(t, firstIsAudited())
}
