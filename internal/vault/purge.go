package vault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lullwake/lullwake/internal/vault/keep"
	"github.com/lullwake/lullwake/pkg/events"
)

// purgePasses allows for other collectors, with which a pass can conflict.
const purgePasses = 6

// Purge deletes a session's snapshots, and every chunk that no other snapshot cites. Those that are
// held are hidden, and are erased as thoroughly once they are let go. found says that there were any.
func (v *Vault) Purge(ctx context.Context, address events.Address, unpinned func(context.Context, events.Address, Pin) (bool, error)) (kept []events.Kept, found bool, err error) {
	for range purgePasses {
		var failure error
		var adopted bool
		var damage []events.Kept
		report := func(f Finding) {
			switch f.Action {
			case Skip:
				failure = cmp.Or(failure, fmt.Errorf("%s: %s", f.What, f.Why))
			case Keep:
				damage = append(damage, events.Kept{What: events.KeptSnapshot, Name: f.What, Why: "it is damaged, and may have some of the session's files: " + f.Why})
			case Adopt:
				adopted = true
			}
		}
		c := v.collect(ctx, Collection{Tenant: address.Tenant, Now: time.Now(), Report: report, Unpinned: unpinned, purge: address.Session})
		if err := cmp.Or(failure, ctx.Err()); err != nil {
			return nil, found, err
		}
		if found = found || len(c.own) > 0; !adopted && !c.contested {
			return append(c.kept(address), damage...), found, nil
		}
	}
	return nil, found, errors.New("other collectors kept changing the tenant's snapshots")
}

// doom marks a snapshot of the session that is being purged.
func (c *collector) doom(ctx context.Context, tenant string, r keep.Record) {
	if r.Session != c.purge || c.purge == "" {
		return
	}
	c.own[r.ID] = true
	var err error
	switch {
	case r.State == keep.Pending:
		// The reading comes to it again.
		_, err = c.vault.settle(ctx, tenant, r)
	case r.State == keep.Committed && !r.Purged:
		err = c.change(ctx, tenant, r, func(r *keep.Record) { r.Deleted, r.Purged = true, true })
	}
	c.check(ctx, describe(tenant, r), err)
}

// kept says what a pass has had to leave of the session's snapshots.
func (c *collector) kept(address events.Address) (kept []events.Kept) {
	view, heirs := c.survey.view(address.Tenant), false
	for _, id := range slices.Sorted(maps.Keys(c.own)) {
		r := view.Record(id)
		if !r.Stored() {
			heirs = heirs || view.HasStored(r.Family)
			continue
		}
		var holders []string
		for _, h := range view.Holds {
			if h.Snapshot == id && h.Pinner != "" {
				holders = append(holders, h.Pinner)
			}
		}
		slices.Sort(holders)
		why := "it is being read or built on"
		if len(holders) > 0 {
			why = "a session that began as it is open, such as " + strings.Join(holders[:min(len(holders), 3)], " and ")
		}
		kept = append(kept, events.Kept{What: events.KeptSnapshot, Name: id, Why: why + "; nobody can name it, and it is erased once nothing holds it"})
	}
	if heirs || len(kept) > 0 {
		kept = append(kept, events.Kept{What: events.KeptForks, Why: "sessions that share its snapshots' history keep their own copies of its files and variables"})
	}
	return kept
}
