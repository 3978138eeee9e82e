package reaper

import (
	"cmp"
	"context"
	"time"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/vault"
	"github.com/lullwake/lullwake/pkg/events"
)

// pinGrace is far longer than a task takes from pinning a snapshot to naming it in the record.
const pinGrace = 10 * time.Minute

func (p *pass) collectSnapshots(ctx context.Context) {
	if p.Vault == nil {
		return
	}
	p.Vault.Collect(ctx, vault.Collection{
		DryRun: p.DryRun, Now: p.Now, Unpinned: p.unpinned, Outgrown: p.outgrown,
		Report: func(f vault.Finding) { p.report(Finding{Action(f.Action), f.What, f.Why}) },
	})
}

func names(rec *record.Record, id string) bool { return rec.Open && (rec.Seed == id || rec.Base == id) }

func (p *pass) unpinned(ctx context.Context, address events.Address, pin vault.Pin) (bool, error) {
	rec, err := p.Store.Record(ctx, address)
	if err != nil || names(rec, pin.Snapshot) {
		return false, err
	}
	movedOn := rec.Revision > pin.Revision && rec.ChangedAt.After(pin.At)
	return movedOn || p.Now.After(pin.At.Add(pinGrace)), nil
}

// outgrown wants evidence, since a sleep snapshot may be the only copy of a workspace. That the record
// does not name it is none: it may be about to, or be from an older backup.
func (p *pass) outgrown(ctx context.Context, address events.Address, slept vault.Entry) (bool, error) {
	rec, err := p.Store.Record(ctx, address)
	if err != nil || rec.Incarnation == 0 || names(rec, slept.ID) {
		return false, err
	}
	if !rec.Open {
		return true, nil
	}
	latest, err := p.Vault.Get(ctx, address, cmp.Or(rec.Seed, rec.Base))
	if vault.IsNotFound(err) {
		return false, nil
	}
	return latest.Session == address.Session && latest.Fence > slept.Fence, err
}
