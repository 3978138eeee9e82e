package sessions

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// The seventh is the runner's journal. The audit record has two for each write of the record, and no command waits for those.
func TestAQuickCommandMakesSixWritesToNATS(t *testing.T) {
	t.Parallel()
	stack := harness.Start(t, harness.Local())
	p := newProbe(t, stack)
	js, err := jetstream.New(stack.Conn)
	require.NoError(t, err)
	streams, err := store.Open(t.Context(), stack.Conn)
	require.NoError(t, err)

	// run returns how far each stream is once the record has all that a command led to.
	run := func(id string) map[string]uint64 {
		p.SendAs(id, &events.Exec{Command: shell("echo hi")}, nil)
		p.OK(id)
		p.Await("the record to be saved", func() bool {
			rec, err := streams.Record(t.Context(), p.Address)
			require.NoError(t, err)
			return rec.Input.Sequence == p.resultEvent(id).Cause.Sequence && rec.Change.State == events.StateIdle && !rec.Unpublished
		})
		p.Await("its audit entry", func() bool {
			entries, _, err := streams.AuditPage(t.Context(), p.Tenant, events.AuditFilter{ID: id}, 1)
			require.NoError(t, err)
			return len(entries) > 0
		})
		reached := map[string]uint64{}
		for info := range js.ListStreams(t.Context()).Info() {
			reached[info.Config.Name] = info.State.LastSeq
		}
		return reached
	}

	before := run("first")
	writes := run("second")
	for name, sequence := range before {
		if writes[name] -= sequence; writes[name] == 0 {
			delete(writes, name)
		}
	}

	// On a busy machine even this command can last long enough to be announced.
	entry, err := streams.Entry(t.Context(), p.Address, record.WorkKey(harness.Source, "second"))
	require.NoError(t, err)
	for _, answer := range p.Answers() {
		if announced := answer.Event.Time(); answer.Event.Type() == events.TypeState && announced.After(entry.HandedAt) {
			require.GreaterOrEqual(t, announced.Sub(entry.HandedAt), 100*time.Millisecond)
			return
		}
	}
	require.Equal(t, map[string]uint64{
		events.InStream: 1, "KV_LULLWAKE_LEDGER": 2, events.OutStream: 2, "KV_LULLWAKE_SESSIONS": 1, store.AuditStream(p.Tenant): 2,
	}, writes)
}
