package task

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/policy"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// hold is one task's exclusive use of a session's record.
type hold struct {
	*Performer
	task    signals.Task
	address events.Address
	record  *record.Record
	// unsaved says that the record has changes that can wait, because redoing them is harmless.
	unsaved bool
	// transitions are reported once they are saved.
	transitions []transition
	// wokeAt is when this task saw the session wake, if it did.
	wokeAt time.Time
}

// hold reads the record. The first save writes the task's fence, and must come before the task
// changes anything else.
func (p *Performer) hold(ctx context.Context, t signals.Task) (*hold, error) {
	record, err := p.Store.Record(ctx, t.Address)
	if err != nil {
		return nil, err
	}
	if record.Fence > t.Fence {
		return nil, supersededError{record.Fence}
	}
	record.Fence = t.Fence
	h := &hold{Performer: p, task: t, address: t.Address, record: record, unsaved: true}
	record.DropUnaskedLifetime(h.profile().MaxLifetime)
	return h, nil
}

// save fails if anyone else has written the record, which ends the task.
func (h *hold) save(ctx context.Context) error {
	err := h.Store.SaveRecord(ctx, h.address, h.record)
	if store.TooLarge(err) && h.closing() {
		// A close must always fit, and would drop these anyway.
		h.record.Env, h.record.ContainerEnv, h.record.Alarms = nil, nil, nil
		err = h.Store.SaveRecord(ctx, h.address, h.record)
	}
	if err != nil {
		return err
	}
	for _, t := range h.transitions {
		h.reportTransition(ctx, t)
	}
	h.unsaved, h.transitions = false, nil
	return nil
}

// claim writes the task's fence and notice, and publishes the state if that is still to do.
// waiting is the last input sequence that a failure to start rejects.
func (h *hold) claim(ctx context.Context, waiting uint64) error {
	if notice := h.task.Notice; notice != nil && notice.ID != h.record.Notice {
		// A state that a crash left unpublished goes out before it is replaced.
		if err := h.publishState(ctx); err != nil {
			return err
		}
		h.record.Notice = notice.ID
		// A start that has to begin again is no news.
		if starting := notice.State == events.StateStarting || notice.State == events.StateResuming; !starting || notice.State != h.record.Change.State {
			h.change(notice.State, notice.Why)
		}
		h.concludeState(notice, waiting)
	}
	if err := h.save(ctx); err != nil {
		return err
	}
	// Whoever hears that the session has gone can count on its slots being free.
	if err := h.returnTickets(ctx); err != nil {
		return err
	}
	return h.publishState(ctx)
}

// announce records and publishes a state that Serve has seen for itself.
func (h *hold) announce(ctx context.Context, state events.State, cause signals.Why) error {
	h.change(state, cause)
	if err := h.save(ctx); err != nil {
		return err
	}
	return h.publishState(ctx)
}

func (h *hold) change(state events.State, cause signals.Why) {
	change, now := &h.record.Change, time.Now().UTC()
	spent := max(0, now.Sub(h.record.ChangedAt))
	if change.State.HasPod() {
		h.record.Awake += spent
	} else if change.State == events.StateSuspended {
		h.record.Asleep += spent
	}
	change.Previous, change.State = change.State, state
	change.Reason, change.Message = cause.Reason, cause.Message
	switch state {
	case events.StateStarting:
		change.Sandbox, change.Launch = "", ""
	case events.StateResuming:
		change.Launch = events.LaunchResume
	}
	h.transitions = append(h.transitions, transition{*change, h.record.ChangedAt, spent, h.record.Waker})
	if isAwake(state) || state == events.StateFailed {
		h.record.Waker = record.Trace{}
	}
	h.record.ChangedAt, h.record.Unpublished, h.record.WaitingFor = now, true, nil
	h.record.ChangeCount++
}

// concludeState decides the fate of what was waiting for a state, in the same write as the state.
func (h *hold) concludeState(notice *signals.Notice, waiting uint64) {
	r := h.record
	// stopped answers the stops that the state settles. A close is settled only by closing.
	stopped := func(suspend events.Result) {
		r.Stops = slices.DeleteFunc(r.Stops, func(stop record.Stop) bool {
			result := suspend
			if stop.Close {
				result = events.Result{Outcome: events.OutcomeOK}
			}
			settled := !stop.Close || notice.State == events.StateClosed
			if settled {
				r.Owed = append(r.Owed, record.Owed{Key: stop.Key, Result: result})
			}
			return settled
		})
	}
	lose := func(message string) {
		for _, key := range r.Unfinished {
			r.Owed = append(r.Owed, record.Owed{Key: key, Result: lost(message)})
		}
		r.Unfinished, r.Wake = nil, false
	}
	switch notice.State {
	case events.StateSuspended:
		stopped(events.Result{Outcome: events.OutcomeOK})
	case events.StateFailed:
		stopped(events.Result{Outcome: events.OutcomeFailed, Reason: notice.Why.Reason, Message: clipTo(notice.Why.Message, maxOwedMessage)})
		if notice.Why.Reason != signals.ReasonSuspendFailed {
			lose("the sandbox went away and did not come back")
			if r.Refusal == nil || r.Refusal.Reason != events.ReasonSessionClosed || r.Refusal.Through <= r.Input.Sequence {
				r.Refusal = &record.Refusal{Through: waiting, Reason: notice.Why.Reason, Message: notice.Why.Message}
			}
		}
	case events.StateClosed:
		stopped(events.Result{Outcome: events.OutcomeCancelled, Message: "the session was closed first"})
		lose("the sandbox was deleted before it reported an outcome")
		r.Open, r.Env, r.ContainerEnv, r.Alarms, r.Hostname = false, nil, nil, nil, ""
		r.NoteClose(r.ChangedAt)
	}
}

func (h *hold) publishState(ctx context.Context) error {
	r := h.record
	if !r.Unpublished {
		return nil
	}
	// The time keeps ids apart should the record ever be forgotten and the count start again.
	id := fmt.Sprintf("state-%d-%d", r.OpenedAt.UnixMilli(), r.ChangeCount)
	e, err := events.NewAnswer(h.address, id, events.TypeState, r.ChangedAt, nil, r.Change)
	if err != nil {
		return err
	}
	if err := h.Store.Emit(ctx, h.address, events.KindState, e, id); err != nil {
		return err
	}
	r.Unpublished, h.unsaved = false, true

	level := zerolog.InfoLevel
	if isAwake(r.Change.State) && isAwake(r.Change.Previous) {
		level = zerolog.DebugLevel
	}
	zerolog.Ctx(ctx).WithLevel(level).Str("state", string(r.Change.State)).Str("reason", r.Change.Reason).Msg("session state")
	return nil
}

func isAwake(state events.State) bool {
	return state == events.StateRunning || state == events.StateIdle
}

func (h *hold) ref() sandbox.Ref {
	return sandbox.Ref{
		Tenant: h.address.Tenant, Session: h.address.Session,
		Incarnation: h.record.Incarnation, Namespace: h.record.Namespace,
	}
}

// profile returns the session's profile. If the operator has removed it, the defaults serve to
// finish what is under way and to close, and no tool may be used.
func (h *hold) profile() catalog.Profile {
	profile, err := h.Catalog.Resolve(h.address.Tenant, h.record.Profile)
	if err != nil {
		off := policy.Rule{Off: true}
		profile = catalog.DefaultProfile()
		profile.Tools = policy.Policy{Exec: off, Read: off, Write: off, Terminals: off, Ports: off}
	}
	return profile
}

func (h *hold) facts() signals.Facts {
	r, facts := h.record, h.Settings
	facts.Open, facts.State = r.Open, r.Change.State
	facts.Why = signals.Why{Reason: r.Change.Reason, Message: r.Change.Message}
	facts.Ref, facts.Workspace, facts.Pod = h.ref(), r.Workspace, r.Pod
	facts.IdleTimeout, facts.StartTimeout = r.IdleTimeout, h.profile().StartTimeout
	facts.Storage, facts.Ephemeral, facts.Amended = r.Storage, r.Ephemeral, r.Amended && r.AmendAt.IsZero()
	facts.CloseAt, facts.AlarmAt = r.LifetimeEnd(), h.dueAt()
	return facts
}

func (h *hold) closing() bool {
	return h.record.Change.State == events.StateClosing ||
		slices.ContainsFunc(h.record.Stops, func(stop record.Stop) bool { return stop.Close })
}
