package reaper

import (
	"context"
	"time"

	"github.com/lullwake/lullwake/internal/store"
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

func (p *pass) unpinned(ctx context.Context, address events.Address, pin vault.Pin) (bool, error) {
	return Unpinned(ctx, p.Store, address, pin, p.Now)
}

// Unpinned reports whether a session has no more use for a snapshot that it pinned.
func Unpinned(ctx context.Context, streams *store.Store, address events.Address, pin vault.Pin, now time.Time) (bool, error) {
	rec, err := streams.Record(ctx, address)
	if err != nil || rec.NeedsSnapshot(pin.Snapshot) {
		return false, err
	}
	movedOn := rec.Revision > pin.Revision && rec.ChangedAt.After(pin.At)
	return movedOn || now.After(pin.At.Add(pinGrace)), nil
}

func (p *pass) outgrown(ctx context.Context, address events.Address, slept vault.Entry) (bool, error) {
	rec, err := p.Store.Record(ctx, address)
	return err == nil && rec.Outgrew(slept.ID, slept.Fence), err
}
