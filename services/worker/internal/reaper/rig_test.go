package reaper

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/testkit/natstest"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

const namespace = "here"

// rig is a real NATS, with a provider and workflows that a test can break.
type rig struct {
	sandbox.Provider
	t     testing.TB
	conn  *nats.Conn
	js    jetstream.JetStream
	store *store.Store

	sandboxes []sandbox.Ref
	// broken is by namespace, and by "listed" and "running" for Temporal.
	broken          map[string]error
	listed, running map[events.Address]bool
	lookups         int
	// afterList and onFinding, if set, race with the pass.
	afterList, onFinding func()
}

func newRig(t testing.TB) *rig {
	if test, ok := t.(*testing.T); ok {
		test.Parallel()
	}
	r := &rig{t: t, conn: natstest.New(t), broken: map[string]error{}, listed: map[events.Address]bool{}, running: map[events.Address]bool{}}
	var err error
	r.js, err = jetstream.New(r.conn)
	require.NoError(t, err)
	r.setUp(store.DefaultSettings())
	return r
}

func (r *rig) setUp(settings store.Settings) {
	var err error
	r.store, err = store.Setup(r.t.Context(), r.conn, settings)
	require.NoError(r.t, err)
}

func (r *rig) List(_ context.Context, namespace string) ([]sandbox.Ref, error) {
	if err := r.broken[namespace]; err != nil {
		return nil, err
	}
	refs := slices.DeleteFunc(slices.Clone(r.sandboxes), func(ref sandbox.Ref) bool { return ref.Namespace != namespace })
	if r.afterList != nil {
		r.afterList()
	}
	return refs, nil
}

func (r *rig) Get(_ context.Context, ref sandbox.Ref) (sandbox.Status, error) {
	if !slices.Contains(r.sandboxes, ref) {
		return sandbox.Status{Ref: ref, Phase: sandbox.PhaseAbsent}, nil
	}
	return sandbox.Status{Ref: ref, Phase: sandbox.PhaseReady, Created: time.Now().Add(-time.Minute)}, nil
}

func (r *rig) Delete(_ context.Context, ref sandbox.Ref) (sandbox.Status, error) {
	r.sandboxes = slices.DeleteFunc(r.sandboxes, func(other sandbox.Ref) bool { return other == ref })
	return sandbox.Status{Ref: ref, Phase: sandbox.PhaseAbsent}, nil
}

func (r *rig) Listed(context.Context) (map[events.Address]bool, error) {
	return r.listed, r.broken["listed"]
}

func (r *rig) Running(_ context.Context, address events.Address) (bool, error) {
	r.lookups++
	return r.running[address], r.broken["running"]
}

func (r *rig) Rouse(_ context.Context, address events.Address) error {
	r.running[address] = true
	return nil
}

func (r *rig) Observe(context.Context, sandbox.Status) error { return nil }

func dry(c *Config)         { c.DryRun = true }
func unaccounted(c *Config) { c.DeleteUnaccounted = true }
func weekLater(c *Config)   { c.Now = c.Now.Add(record.Remembered + time.Second) }

// pass returns each finding's action and object.
func (r *rig) pass(options ...func(*Config)) (findings []string) {
	config := Config{Store: r.store, Provider: r, Workflows: r, Namespaces: []string{namespace}, Options: Options{Now: time.Now()}}
	config.Report = func(f Finding) {
		findings = append(findings, fmt.Sprint(f.Action, " ", f.What))
		if r.onFinding != nil {
			r.onFinding()
		}
	}
	for _, apply := range options {
		apply(&config)
	}
	summary, err := Run(r.t.Context(), config)
	require.Equal(r.t, summary.Findings[Skip] > 0, err != nil, "%v: %v", err, findings)
	return findings
}

func named(name string) events.Address { return events.Address{Tenant: "t", Session: name} }

func refOf(name string, incarnation uint64) sandbox.Ref {
	return sandbox.Ref{Tenant: "t", Session: name, Incarnation: incarnation, Namespace: namespace}
}

// asleep opens a session's next life.
func asleep(rec *record.Record) {
	rec.Open, rec.Life = true, record.Life{OpenedAt: time.Now(), Namespace: namespace}
	rec.Incarnation++
	rec.Change.State, rec.ChangedAt = events.StateSuspended, time.Now()
}

func closed(rec *record.Record) {
	rec.Open, rec.Change.State, rec.ChangedAt = false, events.StateClosed, time.Now()
	rec.NoteClose(rec.ChangedAt)
}

func (r *rig) write(name string, edits ...func(*record.Record)) {
	rec, err := r.store.Record(r.t.Context(), named(name))
	require.NoError(r.t, err)
	for _, edit := range edits {
		edit(rec)
	}
	require.NoError(r.t, r.store.SaveRecord(r.t.Context(), named(name), rec))
}

func (r *rig) remember(name, key string, settledAt time.Time) {
	require.NoError(r.t, r.store.SaveEntry(r.t.Context(), named(name), &record.Entry{Key: key, Log: "log", SettledAt: settledAt}))
}

func (r *rig) publish(subject, data string) uint64 {
	ack, err := r.js.Publish(r.t.Context(), subject, []byte(data))
	require.NoError(r.t, err)
	return ack.Sequence
}

// settle stores an input message, and returns the edit that moves the cursor over it.
func (r *rig) settle(name string) func(*record.Record) {
	log, err := r.store.Log(r.t.Context(), false)
	require.NoError(r.t, err)
	sequence := r.publish(named(name).InSubject(), anEvent)
	return func(rec *record.Record) { rec.Input = record.Cursor{Log: log.ID, Sequence: sequence} }
}

func (r *rig) count(stream string) int {
	s, err := r.js.Stream(r.t.Context(), stream)
	require.NoError(r.t, err)
	return int(s.CachedInfo().State.Msgs)
}

const anEvent = `{"specversion":"1.0","id":"1","source":"s","type":"t"}`
