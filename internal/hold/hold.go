// Package hold gives a task its session's record, stores the changes that the task makes to it, and
// tells operators of them. It is all that the worker's packages share.
//
// Any task may be cut off at any point, and one that was given up on may still be running. So
// each starts by writing its fence into the record, stores what it decides before it acts on it,
// and can be repeated.
package hold

import (
	"context"
	"fmt"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/policy"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
)

// Hold is one task's exclusive use of a session's record.
type Hold struct {
	*record.Editor
	Address events.Address
	Store   *store.Store
	Catalog *catalog.Catalog

	// saved is the record as this task last wrote it.
	saved record.Record
	// wokeAt is when this task saw the session wake, if it did.
	wokeAt  time.Time
	copying copying
}

// Take reads the record for a task, unless a later one has it.
func Take(ctx context.Context, streams *store.Store, tenants *catalog.Catalog, task signals.Task) (*Hold, error) {
	stored, err := streams.Record(ctx, task.Address)
	if err != nil {
		return nil, err
	}
	h := &Hold{Address: task.Address, Store: streams, Catalog: tenants, copying: copying{notes: stored.Notes}}
	if h.Editor, err = record.Edit(stored, task); err != nil {
		return nil, err
	}
	h.DropUnaskedLifetime(h.Resolve().MaxLifetime)
	return h, nil
}

// Resolve returns the session's profile. If the operator has removed it, the defaults serve to
// finish what is under way and to close, and no tool may be used.
func (h *Hold) Resolve() catalog.Profile {
	profile, err := h.Catalog.Resolve(h.Address.Tenant, h.Profile)
	if err != nil {
		off := policy.Rule{Off: true}
		profile = catalog.DefaultProfile()
		profile.Tools = policy.Policy{Exec: off, Read: off, Write: off, Terminals: off, Ports: off}
	}
	return profile
}

// Flush carries out the effects that are listed, which must all be those of package record.
func (h *Hold) Flush(ctx context.Context) error {
	for h.Pending() {
		for _, effect := range h.Effects() {
			if err := h.CarryOut(ctx, effect); err != nil {
				return err
			}
		}
	}
	return nil
}

// CarryOut does one effect of package record.
func (h *Hold) CarryOut(ctx context.Context, effect record.Effect) error {
	switch effect := effect.(type) {
	case record.Save:
		return h.save(ctx, effect)
	case record.PublishState:
		return h.publishState(ctx, effect)
	case record.FileUsage:
		return h.Store.FileUsage(ctx, h.Address, effect.Days)
	case record.ReturnTicket:
		line := store.AwakeLine
		if effect.Open {
			line = store.OpenLine
		}
		// Saving again shows that no later task has taken over, and a ticket of its own.
		return h.Store.Leave(ctx, line, h.Address, func(ctx context.Context) error { return h.save(ctx, record.Save{Record: h.saved}) })
	case record.SendAlarm:
		err := h.sendAlarm(ctx, effect.Alarm)
		if err == nil || store.Refused(err) {
			h.AlarmSent(time.Now(), err != nil)
			return nil
		}
		return err
	}
	return fmt.Errorf("no handler for the effect %T", effect)
}

func (h *Hold) save(ctx context.Context, save record.Save) error {
	if err := h.awaitCopy(ctx); err != nil {
		return fmt.Errorf("add to the audit record: %w", err)
	}
	r := &save.Record
	r.Stamp = h.Stamp
	err := h.Store.SaveRecord(ctx, h.Address, r)
	if store.TooLarge(err) && r.Closing() {
		// A close must always fit.
		r.Shed()
		err = h.Store.SaveRecord(ctx, h.Address, r)
	}
	if err != nil {
		return err
	}
	h.beginCopy(ctx, r.Notes)
	r.Notes = nil
	h.Stamp, h.saved = r.Stamp, *r
	h.reportCounted(save.Counted)
	for _, t := range save.Transitions {
		h.reportTransition(ctx, t)
	}
	return nil
}

func (h *Hold) publishState(ctx context.Context, state record.PublishState) error {
	e, err := events.NewAnswer(h.Address, state.ID, events.TypeState, state.At, nil, state.Change)
	if err != nil {
		return err
	}
	if err := h.Store.Emit(ctx, h.Address, events.KindState, e, state.ID); err != nil {
		return err
	}
	level := zerolog.InfoLevel
	if state.Change.State.TakesWork() && state.Change.Previous.TakesWork() {
		level = zerolog.DebugLevel
	}
	zerolog.Ctx(ctx).WithLevel(level).Str("state", string(state.Change.State)).Str("reason", state.Change.Reason).Msg("session state")
	return nil
}

func (h *Hold) sendAlarm(ctx context.Context, due events.Alarm) error {
	entry, err := h.Store.Entry(ctx, h.Address, record.WorkKey(due.Source, due.ID))
	if err != nil {
		return err
	}
	e, err := events.Decode(nil, entry.Alarm)
	if err != nil {
		zerolog.Ctx(ctx).Error().Err(err).Str("id", due.ID).Msg("dropped an alarm whose ledger entry is gone")
		return nil
	}
	return h.Store.Send(ctx, h.Address, e, events.Actor{Via: events.ViaAlarm, Name: entry.Actor.Name, Credential: entry.Actor.Credential})
}
