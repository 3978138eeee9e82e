package store

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/store/budget"
	"github.com/lullwake/lullwake/pkg/events"
)

func auditIDs(t *testing.T, s *Store, tenant string, filter events.AuditFilter, limit int) (ids []string) {
	for {
		page, next, err := s.AuditPage(t.Context(), tenant, filter, limit)
		require.NoError(t, err)
		for _, entry := range page {
			ids = append(ids, entry.ID)
		}
		if filter.After = next; next == "" {
			return ids
		}
	}
}

func notesOf(session, text string, at time.Time, ids ...string) (notes []record.Note) {
	for _, id := range ids {
		notes = append(notes, record.Note{AuditEntry: events.AuditEntry{Time: at, Session: session, ID: id, Text: text, Outcome: events.OutcomeOK}})
	}
	return notes
}

func TestNotesThatAreCopiedAgainShowOnce(t *testing.T) {
	s, _ := setUp(t)
	require.Empty(t, auditIDs(t, s, "t", events.AuditFilter{}, 1), "there is no stream yet")
	notes := notesOf("s", "text", time.Now(), "a", "b", "long", "c")
	notes[2].Lasting = "key"
	running := notes[2]
	running.Outcome = events.OutcomeRunning
	for _, batch := range [][]record.Note{{running}, {running}, notes, notes, {running}, notesOf("other", "", time.Now(), "d")} {
		require.NoError(t, s.AuditNotes(t.Context(), "t", batch))
	}
	send(t, s, auditSubject("t", auditEntries, "s", "junk"), nil)
	for limit := 1; limit <= 5; limit++ {
		require.Equal(t, []string{"a", "b", "long", "c", "d"}, auditIDs(t, s, "t", events.AuditFilter{OldestFirst: true, Outcome: events.OutcomeOK}, limit))
		require.Equal(t, []string{"c", "long", "b", "a"}, auditIDs(t, s, "t", events.AuditFilter{Session: "s"}, limit))
	}
	require.Empty(t, auditIDs(t, s, "t", events.AuditFilter{OldestFirst: true, Since: time.Now().Add(time.Hour)}, 1))
}

func TestAPageThatFindsNothingEndsAndTheNextGoesOn(t *testing.T) {
	s, _ := setUp(t)
	for i := range auditMessagesPerPage + 2 {
		require.NoError(t, s.AuditNotes(t.Context(), "t", notesOf("s", "", time.Now(), fmt.Sprint(i))))
	}
	for _, n := range []int{1, 2, auditMessagesPerPage - 1, auditMessagesPerPage} {
		filter := events.AuditFilter{ID: fmt.Sprint(n), OldestFirst: n > 2}
		require.Equal(t, []string{filter.ID}, auditIDs(t, s, "t", filter, 10))
	}
}

func TestAFloodErasesNoEntryAndStopsOnlyItsTenant(t *testing.T) {
	settings := DefaultSettings()
	settings.Storage, settings.AuditRetention = MinStorage, time.Hour
	conn := connect(t)
	s, err := Setup(t.Context(), conn, settings)
	require.NoError(t, err)
	tenants := map[string]Tenant{"quiet": {}, "loud": {}}
	require.NoError(t, s.FitObjects(t.Context(), tenants))
	require.NoError(t, s.FitAudit(t.Context(), tenants))
	m := s.Meter(func() map[string]Tenant { return tenants })
	room := func(tenant string) (audit, all int64) {
		streams, err := s.tenantStreams(t.Context())
		require.NoError(t, err)
		audit = streams.audits[tenant].Config.MaxBytes
		return audit, audit + streams.objects[tenant].Config.MaxBytes
	}
	share, reserved := room("loud")
	var written []string
	flood := func() error {
		id := fmt.Sprint(len(written))
		written = append(written, id)
		return s.AuditNotes(t.Context(), "loud", notesOf("s", strings.Repeat("x", 1000), time.Now(), slices.Repeat([]string{id}, 50)...))
	}
	for s.Shortage(t.Context(), "loud", 0) == "" {
		require.Less(t, len(written), 100, "the flood is never stopped")
		require.NoError(t, flood())
		survey(t, m)
	}
	require.Contains(t, s.Shortage(t.Context(), "loud", 0), "for the audit record")
	require.Regexp(t, "raises --storage$", s.Shortage(t.Context(), "loud", 0))
	fills, err := s.AuditFills(t.Context())
	require.NoError(t, err)
	require.GreaterOrEqual(t, fills["loud"], budget.Closed)
	require.Zero(t, fills["quiet"])
	require.False(t, s.Exhausted(t.Context(), "loud"), "work that runs keeps its output")
	grown, all := room("loud")
	require.Greater(t, grown, 3*share)
	require.Equal(t, reserved, all, "it has grown at the cost of the tenant's own files")

	// Those that are turned away take no more room, and nothing else makes any.
	refused := notesOf("s", "text", time.Now(), "a", "b")
	refused[0].Outcome, refused[1].Outcome = events.OutcomeRejected, events.OutcomeRejected
	require.NoError(t, s.AuditNotes(t.Context(), "loud", refused))
	require.Equal(t, []string{""}, auditIDs(t, s, "loud", events.AuditFilter{Outcome: events.OutcomeRejected}, 10))
	for err = flood(); err == nil; err = flood() {
		require.Less(t, len(written), 100, "the record is never full")
	}
	require.True(t, NoAuditRoom(err), err)
	require.Equal(t, written[:len(written)-1], slices.Compact(auditIDs(t, s, "loud", events.AuditFilter{OldestFirst: true, Outcome: events.OutcomeOK}, 1000)))
	require.Empty(t, s.Shortage(t.Context(), "quiet", 0))
	require.NoError(t, s.AuditNotes(t.Context(), "quiet", notesOf("s", "text", time.Now(), "first")))

	// The retention is its own, stays while it is not given, and follows the flag.
	for _, step := range [][2]time.Duration{{KeepRetention, time.Hour}, {0, 0}} {
		settings.Retention, settings.AuditRetention = time.Minute, step[0]
		_, err = Setup(t.Context(), conn, settings)
		require.NoError(t, err)
		require.NoError(t, s.FitAudit(t.Context(), tenants))
		info, err := s.info(t.Context(), AuditStream("quiet"))
		require.NoError(t, err)
		require.Equal(t, step[1], info.Config.MaxAge)
	}
}

func TestAnActorHoldsOnlyForTheMessageThatWasSigned(t *testing.T) {
	s, _ := setUp(t)
	actor := events.Actor{Via: events.ViaHTTP, Name: "token:ci"}
	signed := &nats.Msg{Subject: address.InSubject(), Data: []byte("body")}
	require.NoError(t, New(s.conn).Vouch(t.Context(), signed, actor))
	actorOf := func(change func(*nats.Msg)) events.Actor {
		msg := &nats.Msg{Subject: signed.Subject, Data: signed.Data, Header: maps.Clone(signed.Header)}
		change(msg)
		actor, err := s.ActorOfRequest(t.Context(), msg)
		require.NoError(t, err)
		return actor
	}
	require.Equal(t, actor, actorOf(func(*nats.Msg) {}))
	for _, change := range []func(*nats.Msg){
		func(m *nats.Msg) { m.Subject += "2" },
		func(m *nats.Msg) { m.Data = []byte("another") },
		func(m *nats.Msg) { m.Header.Set(actorHeader, "e30") },
		func(m *nats.Msg) { m.Header.Del(signatureHeader) },
	} {
		require.Equal(t, events.Actor{Via: events.ViaNATS}, actorOf(change))
	}

	// A key that has been overwritten is made again, and whoever has the old one finds the new.
	send(t, s, tickets.subject(actorKeyName), nil)
	require.NoError(t, New(s.conn).Vouch(t.Context(), signed, actor))
	require.Equal(t, actor, actorOf(func(*nats.Msg) {}))
}

func TestACallersRefusalsHaveAnAllowance(t *testing.T) {
	s, _ := setUp(t)
	now := time.Now()
	refuse := func(session string, port int, at time.Time) {
		actor := events.Actor{Name: "token:ci", Credential: fmt.Sprint(port)}
		require.NoError(t, s.AuditRefusal(t.Context(), "t", session, events.AuditEntry{Time: at, Session: session, Actor: actor, Port: port}))
	}
	for port := range 4 * sessionRefusals {
		refuse("loud", port/2, now)
	}
	refuse("quiet", 1, now)
	refuse("loud", 1, now.Add(refusalPeriod))
	entries, _, err := s.AuditPage(t.Context(), "t", events.AuditFilter{}, 1000)
	require.NoError(t, err)
	require.Len(t, entries, sessionRefusals+3)
	require.Equal(t, []any{1, "quiet", events.AuditFlood}, []any{entries[0].Port, entries[1].Session, entries[2].Reason})
}

func TestEventsThatAreSentInVainHaveAnAllowance(t *testing.T) {
	s, _ := setUp(t)
	now, cancel := time.Now(), events.ActionOf(events.TypeCancel)
	var notes []record.Note
	for i := range sessionRefusals {
		some := notesOf("loud", "", now, fmt.Sprint("rejected", i), fmt.Sprint("unknown", i), fmt.Sprint("late", i))
		some[0].Outcome = events.OutcomeRejected
		some[1].Action, some[1].Outcome = cancel, events.OutcomeFailed
		some[2].Action, some[2].Reason = cancel, events.ReasonAlreadyFinished
		notes = append(notes, some...)
	}
	others := append(notesOf("loud", "", now, "cancel"), notesOf("quiet", "", now, "rejected")...)
	others[0].Action, others[1].Outcome = cancel, events.OutcomeRejected
	for _, worker := range []*Store{s, s, New(s.conn)} {
		require.NoError(t, worker.AuditNotes(t.Context(), "t", append(notes, others[0])))
		require.NoError(t, worker.AuditNotes(t.Context(), "t", others[1:]))
	}
	entries, _, err := s.AuditPage(t.Context(), "t", events.AuditFilter{}, 1000)
	require.NoError(t, err)
	require.Len(t, entries, sessionRefusals+3)
	require.Equal(t, []string{"quiet", "cancel", events.AuditFlood}, []string{entries[0].Session, entries[1].ID, entries[2].Reason})
}

func TestAnotherTenantDoesNotFillAnAuditRecord(t *testing.T) {
	settings := DefaultSettings()
	settings.Storage = MinStorage
	s, err := Setup(t.Context(), connect(t), settings)
	require.NoError(t, err)
	tenants := map[string]Tenant{"first": {}}
	fit := func() (limit int64, fill float64) {
		require.NoError(t, s.FitObjects(t.Context(), tenants))
		require.NoError(t, s.FitAudit(t.Context(), tenants))
		info, err := s.info(t.Context(), AuditStream("first"))
		require.NoError(t, err)
		return info.Config.MaxBytes, float64(info.State.Bytes) / float64(info.Config.MaxBytes)
	}
	before, _ := fit()
	for i := range 10 {
		_, err := s.publish(t.Context(), &nats.Msg{Subject: auditSubject("first", auditTexts, "s", fmt.Sprint(i)), Data: make([]byte, 256<<10)})
		require.NoError(t, err)
		before, _ = fit()
	}
	for _, name := range []string{"second", "third", "fourth"} {
		tenants[name] = Tenant{}
	}
	after, fill := fit()
	require.Less(t, after, before)
	require.Less(t, fill, budget.Nearly)
}
