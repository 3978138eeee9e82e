package vault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lullwake/lullwake/internal/bucket"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/vault/keep"
	"github.com/lullwake/lullwake/pkg/events"
)

// Collection shapes one pass of the collector.
type Collection struct {
	// Tenant is empty for all.
	Tenant string
	DryRun bool
	Now    time.Time
	Report func(Finding)
	// Unpinned reports whether a session has no more use for a snapshot that it pinned, and
	// Outgrown the same of its own sleep snapshot. Without them, those stay.
	Unpinned func(ctx context.Context, address events.Address, pin Pin) (bool, error)
	Outgrown func(ctx context.Context, address events.Address, e Entry) (bool, error)

	// purge is the session of Tenant's whose snapshots are to be erased.
	purge string
}

// Pin is a session's hold on a snapshot.
type Pin = keep.Hold

// Action is what a collector does, in the reaper's words.
type Action string

// The actions.
const (
	// Trim is for entries of the catalog that nothing needs.
	Trim Action = "trim"
	// Delete is for snapshots and packs.
	Delete Action = "delete"
	// Adopt enters a snapshot that is in the bucket into the catalog.
	Adopt Action = "adopt"
	// Keep reports damage, and keeps all that it touches.
	Keep Action = "keep"
	// Skip is for what could not be read or changed.
	Skip Action = "skip"
)

// Finding is one thing that a pass did, or in a dry run would do.
type Finding struct {
	Action    Action
	What, Why string
}

type collector struct {
	Collection
	vault  *Vault
	survey *survey
	// failures counts calls that timed out. Too many end the pass, so that a store that hangs does not hold the reaper up.
	failures int
	giveUp   context.CancelFunc
	// contested says that something was left to another collector.
	contested bool
	// own has the ids of the snapshots of the session that is being purged.
	own map[string]bool
}

const mostFailures = 5

// Collect gives back the space of what is deleted, expired, replaced or abandoned. Any number of
// passes may run beside each other and beside writers and readers, and may die at any point.
func (v *Vault) Collect(ctx context.Context, options Collection) { v.collect(ctx, options) }

func (v *Vault) collect(ctx context.Context, options Collection) (c *collector) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c = &collector{Collection: options, vault: v, survey: v.survey(cmp.Or(options.Tenant, "*")), giveUp: cancel, own: map[string]bool{}}
	visit := func(tenant string, r keep.Record) {
		c.discard(ctx, tenant, r)
		c.doom(ctx, tenant, r)
	}
	if !c.check(ctx, "the catalog of snapshots", c.survey.read(ctx, visit)) {
		return c
	}
	// Each step acts on what the one before has written.
	for _, step := range []func(context.Context, string, *keep.View){c.release, c.retire, c.remove} {
		for _, tenant := range slices.Sorted(maps.Keys(c.survey.views)) {
			step(ctx, tenant, c.survey.view(tenant))
		}
		if !c.check(ctx, "the catalog of snapshots", c.survey.readOn(ctx)) {
			return c
		}
	}
	c.check(ctx, "the snapshot store", c.sweepAll(ctx))
	return c
}

// check reports a failure. A conflict is another's progress, which the next pass sees.
func (c *collector) check(ctx context.Context, what string, err error) (ok bool) {
	switch {
	case err == nil || ctx.Err() != nil:
	case errors.Is(err, store.ErrConflict):
		c.contested = true
	case damaged(err):
		c.Report(Finding{Keep, what, err.Error()})
	default:
		countFailure(ctx, "collect", err)
		c.Report(Finding{Skip, what, err.Error()})
		if errors.Is(err, bucket.ErrNoAnswer) {
			if c.failures++; c.failures == mostFailures {
				c.giveUp()
			}
		}
	}
	return err == nil
}

// do makes a change and reports it. Every change goes through here, so a dry run makes none.
func (c *collector) do(ctx context.Context, f Finding, change func() error) (ok bool) {
	if ctx.Err() != nil || !c.DryRun && !c.check(ctx, f.What, change()) {
		return false
	}
	c.Report(f)
	return true
}

func describe(tenant string, r keep.Record) string {
	return fmt.Sprintf("snapshot %s of %s/%s", r.ID, tenant, r.Session)
}

// change saves a record, if it is still the one that the view has.
func (c *collector) change(ctx context.Context, tenant string, seen keep.Record, change func(*keep.Record)) error {
	r, err := c.vault.record(ctx, tenant, seen.ID)
	if err != nil || r.Revision != seen.Revision {
		return cmp.Or(err, store.ErrConflict)
	}
	change(&r)
	return c.vault.saveRecord(ctx, tenant, &r)
}

// release ends the attempts and holds that nobody has a use for.
func (c *collector) release(ctx context.Context, tenant string, view *keep.View) {
	for _, r := range view.Lapsed(keep.Pending, c.Now) {
		c.do(ctx, Finding{Trim, describe(tenant, r), "its writer is gone"}, func() error {
			_, err := c.vault.settle(ctx, tenant, r)
			return err
		})
	}
	for _, key := range slices.Sorted(maps.Keys(view.Holds)) {
		h := view.Holds[key]
		what, unused := "a hold on snapshot "+h.Snapshot, h.Lapsed(c.Now)
		if h.Pinner != "" && c.Unpinned != nil {
			done, err := c.Unpinned(ctx, events.Address{Tenant: tenant, Session: h.Pinner}, h)
			unused = c.check(ctx, what, err) && done
		}
		// If it has been written again meanwhile, reading on brings it back.
		if unused && c.do(ctx, Finding{Trim, what, "its holder is done with it"}, func() error { return c.vault.drop(ctx, key, h.Revision) }) {
			delete(view.Holds, key)
		}
	}
}

// discard deletes a sleep snapshot that its session is done with.
func (c *collector) discard(ctx context.Context, tenant string, r keep.Record) {
	if c.Outgrown == nil || !r.Sleep || !r.Wanted(c.Now) {
		return
	}
	outgrown, err := c.Outgrown(ctx, events.Address{Tenant: tenant, Session: r.Session}, r.Entry)
	if c.check(ctx, describe(tenant, r), err) && outgrown {
		c.do(ctx, Finding{Trim, describe(tenant, r), "its session has slept again since, or is closed"}, func() error {
			return c.change(ctx, tenant, r, func(r *keep.Record) { r.Deleted = true })
		})
	}
}

func (c *collector) retire(ctx context.Context, tenant string, view *keep.View) {
	for _, r := range view.Unwanted(c.Now) {
		why := "it has expired"
		if r.Deleted {
			why = "it was deleted or replaced, and nothing holds it"
		}
		c.do(ctx, Finding{Delete, describe(tenant, r), why}, func() error {
			return c.change(ctx, tenant, r, func(r *keep.Record) { r.State = keep.Retired })
		})
	}
}

func (c *collector) remove(ctx context.Context, tenant string, view *keep.View) {
	if c.DryRun {
		return
	}
	for _, r := range view.Removable() {
		c.check(ctx, describe(tenant, r), c.change(ctx, tenant, r, func(r *keep.Record) { *r = r.Voided(time.Now()) }))
	}
	for _, revision := range view.Dangling(c.Now) {
		row, err := c.vault.table.Next(ctx, key(tenant, ">"), revision-1)
		if err == nil && row.Revision == revision {
			err = c.vault.drop(ctx, row.Key, revision)
		}
		c.check(ctx, "the name of a snapshot of tenant "+tenant, err)
	}
	for _, key := range slices.Sorted(maps.Keys(view.Damage)) {
		if d := view.Damage[key]; view.Extinct(d.Family) {
			c.check(ctx, "a note of damage in "+tenant+"/"+d.Family, c.vault.drop(ctx, key, d.Revision))
		}
	}
}
