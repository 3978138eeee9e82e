package vault

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
)

func (r *rig) named(session, name string) Entry {
	d := r.draft(session, "")
	d.Name = name
	return r.take(d, files{"a": session})
}

func TestWhatAReferenceStandsFor(t *testing.T) {
	r := newRig(t)
	mine, theirs, only := r.named("a", "v1.0"), r.named("b", "v1.0"), r.named("b", "only")
	asleep := r.draft("a", "")
	asleep.Sleep = true
	r.take(asleep, files{})
	stranger := events.Address{Tenant: "other", Session: "a"}
	for _, c := range []struct {
		asker    events.Address
		ref      string
		confined bool
		want     Entry
	}{
		{at("a"), "v1.0", false, mine},
		{at("a"), "b/v1.0", false, theirs},
		{at("a"), theirs.ID, false, theirs},
		{at("a"), "only", false, only},
		{at(""), "only", false, only},
		{at("a"), "a/v1.0", true, mine},
		{at("a"), mine.ID, true, mine},
		{asker: at("a"), ref: "only", confined: true},
		{asker: at("a"), ref: "b/v1.0", confined: true},
		{asker: at("a"), ref: theirs.ID, confined: true},
		{asker: at("c"), ref: "v1.0", confined: true},
		{asker: at(""), ref: mine.ID, confined: true},
		{asker: at("a"), ref: asleep.ID},
		{asker: stranger, ref: mine.ID},
		{asker: stranger, ref: "v1.0"},
		{asker: at("a"), ref: "*/only"},
		{asker: at("a"), ref: ">"},
	} {
		found, err := r.Find(r.ctx, c.asker, c.ref, c.confined)
		if assert.Equal(t, c.want.ID, found.ID, "%+v", c); c.want.ID == "" {
			// What is hidden is told apart from what never was by nothing.
			failsAs(t, events.ReasonNotFound, "there is no snapshot "+c.ref, err)
			_, err = r.Delete(r.ctx, c.asker, c.ref, c.confined)
			assert.True(t, IsNotFound(err), "%+v", c)
		}
	}
	_, err := r.Find(r.ctx, at(""), "v1.0", false)
	failsAs(t, events.ReasonConflict, "a/v1.0 or b/v1.0", err)

	for of, want := range map[events.Address][]string{at(""): {mine.ID, theirs.ID, only.ID}, at("a"): {mine.ID}, stranger: nil} {
		ids, err := r.IDs(r.ctx, of)
		require.NoError(t, err)
		assert.Equal(t, want, ids, of)
	}
}

func TestANameIsFreeOnceItsSnapshotIsDeletedOrExpired(t *testing.T) {
	r := newRig(t)
	first, d := r.named("s", "name"), r.draft("s", "")
	d.Name, d.TTL = "name", time.Nanosecond
	_, err := r.Take(r.ctx, d, files{}.capture)
	failsAs(t, events.ReasonConflict, "has a snapshot name already", err)
	r.remove(first)
	r.take(d, files{})

	last := r.named("s", "name")
	assert.Contains(t, r.collect(), "delete: it has expired")
	found, err := r.Find(r.ctx, at("s"), "name", false)
	require.NoError(t, err)
	assert.Equal(t, last.ID, found.ID)
}

func TestALaterFormatIsLeftAlone(t *testing.T) {
	r := newRig(t)
	r.remove(r.take(r.draft("s", ""), files{"a": "a later release may have a use for it"}))
	_, err := r.table.Put(r.ctx, store.Row{Key: key("t", kindRecord, idOf(9)), Data: []byte(`{"format":2,"value":[]}`)})
	require.NoError(t, err)
	_, err = r.Find(r.ctx, at("s"), idOf(9), false)
	assert.ErrorIs(t, err, store.ErrNewerFormat)
	size, findings := r.size(), r.collect()
	require.Len(t, findings, 1)
	assert.Contains(t, findings[0], "has format 2")
	assert.Equal(t, size, r.size())
}
