package worker

import (
	"context"
	"errors"
	"time"

	"github.com/rs/zerolog"
	"go.temporal.io/sdk/activity"

	"github.com/lullwake/lullwake/internal/hold"
	"github.com/lullwake/lullwake/internal/ring"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
	"github.com/lullwake/lullwake/services/worker/internal/provision"
	"github.com/lullwake/lullwake/services/worker/internal/quota"
	"github.com/lullwake/lullwake/services/worker/internal/serve"
)

// firstDenialPatience is for a session that has nothing to lose yet, where the likely cause is a
// missing role that its user had better hear of.
const firstDenialPatience = 15 * time.Second

// timeLimit is the longest that a task may take.
func timeLimit(task signals.Task) time.Duration {
	const reading = 10 * time.Minute
	switch {
	case task.MayServe:
		return reading + serve.TimeLimit
	case task.Kind == signals.Serve:
		return serve.TimeLimit
	case task.Kind == signals.Triage, task.Kind == signals.Queue:
		return reading
	case task.Kind == signals.Stow:
		return stowTimeLimit
	default:
		return time.Minute
	}
}

// perform makes one attempt at a task.
func (w *worker) perform(ctx context.Context, task signals.Task) (done signals.TaskDone, err error) {
	h, err := hold.Take(ctx, w.store, w.Catalog, task)
	if err != nil {
		return done, err
	}
	w.noteRestore(ctx, h)
	if done, moot := h.Moot(time.Now(), w.settings()); moot {
		return done, nil
	}
	box := provision.New(h, w.Provider, w.runners, w.Egress, provision.Stocks{Interval: w.keeper.Interval, Took: w.keeper.Took})
	switch task.Kind {
	case signals.Triage, signals.Queue, signals.Serve:
		done, err = w.read(ctx, h, box)
	case signals.Alarm:
		err = w.doWhatIsDue(ctx, h, box)
	case signals.Stow:
		done, err = w.stow(ctx, h, box)
	case signals.Delete:
		// The session closes even if its sandbox cannot be deleted.
		if err = w.dropSleeps(ctx, h); err == nil {
			done.Sandbox, err = box.Perform(ctx)
		}
	default:
		done.Sandbox, err = box.Perform(ctx)
	}
	if err == nil {
		err = h.FinishAudit(ctx)
	}
	done.Facts = w.facts(h)
	done.Why.Message, done.Sandbox.Message = record.Clip(done.Why.Message), record.Clip(done.Sandbox.Message)
	return done, err
}

func (w *worker) settings() signals.Facts {
	return signals.Facts{FallbackRead: w.Tuning.FallbackRead, HeartbeatTimeout: w.Tuning.HeartbeatTimeout, ContinueAfter: w.Tuning.ContinueAfter}
}

func (w *worker) facts(h *hold.Hold) signals.Facts {
	settings, profile := w.settings(), h.Resolve()
	settings.StartTimeout, settings.Stows = profile.StartTimeout, profile.SleepsAsSnapshot
	return h.Facts(settings)
}

// read does the tasks that read the session's events. Queue goes on doing so while it waits for a slot.
func (w *worker) read(ctx context.Context, h *hold.Hold, box *provision.Sandbox) (done signals.TaskDone, err error) {
	reader, err := serve.NewReader(ctx, h, serve.Config{
		NATS: w.NATS, Vault: w.vault, Admit: quota.Admit, StreamTimeout: w.Tuning.StreamTimeout, Stopping: w.stopping,
		Facts: func() signals.Facts { return w.facts(h) }, ServeFor: w.serveFor(ctx, h.Task), Tell: w.tell, RoomOn: w.roomOn, Purge: w.purge,
	})
	if err != nil {
		return done, err
	}
	if h.Task.Kind == signals.Serve {
		return serve.Serve(ctx, reader, box)
	}
	for candidacy := quota.NewCandidacy(h, quota.Config{Nudge: w.ask, Rouse: w.Rouse, Evict: w.evict, Stopping: w.stopping}); ; {
		if done, err = reader.Triage(ctx); err == nil && done.Want == signals.WantSandbox {
			done.Want, done.Why, err = candidacy.Seek(ctx)
		}
		if err == nil && done.Want == signals.WantSandbox && reader.MayServe() {
			var status sandbox.Status
			if status, err = box.AtHand(ctx); err == nil && status.Phase == sandbox.PhaseReady {
				return serve.ServeOn(ctx, reader, box, status)
			}
		}
		if err != nil || done.Want != signals.WantSlot || h.Task.Kind != signals.Queue || !candidacy.Pause(ctx) {
			return done, err
		}
	}
}

// serveFor is how long a task may serve. A workflow's first does not know the worker's heartbeat
// timeout, and soon makes way for one that does.
func (w *worker) serveFor(ctx context.Context, task signals.Task) time.Duration {
	if task.MayServe && activity.GetInfo(ctx).HeartbeatTimeout != w.Tuning.HeartbeatTimeout {
		return 30 * time.Second
	}
	return serve.MaxServeFor
}

func (w *worker) ask(ctx context.Context, nudge signals.Nudge) (signals.Nudged, error) {
	return serve.Nudge(ctx, w.NATS, nudge)
}

func (w *worker) tell(ctx context.Context, address events.Address, news signals.Serving) error {
	ctx, cancel := context.WithTimeout(ctx, temporalTimeout)
	defer cancel()
	return ring.Serving(ctx, w.Temporal, address, news)
}

func (w *worker) evict(ctx context.Context, address events.Address, why signals.Why) error {
	ctx, cancel := context.WithTimeout(ctx, temporalTimeout)
	defer cancel()
	return ring.Evict(ctx, w.Temporal, w.TaskQueue, address, why)
}

func (w *worker) roomOn(tenant, node string) func(context.Context) (bool, error) {
	return (&quota.Node{Name: node, Tenant: tenant, Store: w.store, Evict: w.evict}).MakeRoom
}

// doWhatIsDue is the task for a session that is not reading its log.
func (w *worker) doWhatIsDue(ctx context.Context, h *hold.Hold, box *provision.Sandbox) error {
	for h.WriteFence(time.Now(), 0); h.Pending() || h.SendAlarm(time.Now()); {
		if err := h.Flush(ctx); err != nil {
			return err
		}
	}
	if h.Reached(time.Now(), h.NextAmend()) {
		box.TryAmend(ctx, timeLimit(h.Task))
		h.Save()
	}
	if err := h.Flush(ctx); err != nil || !h.Reached(time.Now(), h.ReadBy()) {
		return err
	}
	return w.Rouse(ctx, h.Address)
}

// explain says what a task's failure means for the lifecycle.
func (w *worker) explain(ctx context.Context, task signals.Task, err error) signals.TaskFailed {
	failure := signals.TaskFailed{Fault: signals.FaultOurs, Message: record.Clip(err.Error())}
	if superseded, ok := errors.AsType[record.SupersededError](err); ok {
		failure.Fence = superseded.Fence
	}
	switch mayPass := w.noteTrouble(ctx, task, err); {
	case !hold.IsSandbox(err):
	case errors.Is(err, sandbox.ErrRefused) && !mayPass:
		failure.Fault = signals.FaultRefused
	default:
		failure.Fault = signals.FaultUnavailable
	}
	hold.ReportFailure(task.Kind, failure.Fault)
	return failure
}

// noteTrouble counts a failure in the record, as one alone cannot say whether it will last. So a
// denial is tried again before it fails the session, and an event before it is passed over.
func (w *worker) noteTrouble(ctx context.Context, task signals.Task, failure error) (mayPass bool) {
	stuck, isStuck := errors.AsType[hold.MessageError](failure)
	// These two have deadlines of their own.
	denied := errors.Is(failure, sandbox.ErrDenied) && task.Kind != signals.Delete && task.Kind != signals.Release
	if !isStuck && !denied {
		return false
	}
	// The task may have left its own copy half changed.
	h, err := hold.Take(ctx, w.store, w.Catalog, task)
	if err != nil {
		return true
	}
	switch {
	case isStuck:
		h.Trouble.NoteFailure(stuck.Message, stuck.Error())
	case h.Workspace == "":
		mayPass = h.Trouble.NoteDenial(time.Now().UTC()) < firstDenialPatience
	default:
		mayPass = h.Trouble.NoteDenial(time.Now().UTC()) < h.Resolve().StartTimeout
	}
	h.Save()
	if err := h.Flush(ctx); err != nil {
		zerolog.Ctx(ctx).Warn().Err(err).Msg("cannot record the task's failure")
	}
	return mayPass
}
