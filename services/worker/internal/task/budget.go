package task

import (
	"context"
	"strings"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
)

// agentEvents is the key in [record.Entry.Dropped] for what an agent has emitted.
const agentEvents = events.Stream(events.KindAgent)

// judgeBudget refuses new work while the tenant has no storage left.
func (r *reader) judgeBudget(ctx context.Context, t *turn) (*events.Refusal, error) {
	if t.uploaded || r.costsNothing(t.Request) {
		return nil, nil
	}
	var brought int64
	if object := events.ObjectOf(t.Request); object != nil {
		brought = object.Size
	}
	cause := r.Store.Shortage(ctx, r.address.Tenant, brought)
	if cause == "" {
		return nil, nil
	}
	if promised, err := r.isAlarmGoingOff(ctx, t); promised || err != nil {
		return nil, err
	}
	if r.record.Sleeps() {
		// It is in use, and only the budget keeps it asleep.
		r.record.WantedAt = time.Now().UTC()
	}
	return refuse(events.ReasonQuota, "%s; there is room again as that expires, or once the operator raises quota.storage", cause), nil
}

// costsNothing reports whether a request only ends something, or keeps a timer from doing so. One
// that opens a session leaves a record, and there is no end to such names.
func (r *reader) costsNothing(request events.Request) bool {
	switch request := request.(type) {
	case *events.Cancel:
		return true
	case *events.SessionOpen:
		moves := func(asked *events.Duration, has time.Duration) bool {
			return asked != nil && time.Duration(*asked) != has
		}
		return r.record.Open && len(request.Env)+len(request.Labels) == 0 &&
			(moves(request.MaxLifetime, r.record.MaxLifetime) || moves(request.MaxAsleep, r.record.MaxAsleep))
	}
	return r.record.Open && stops(request)
}

// expendable marks the writing of an answer that records no work, and that a producer can have
// any number of.
func expendable(ctx context.Context, entry *record.Entry) context.Context {
	if entry.Rejected() || entry.Type == events.TypeCancel || entry.Type == events.TypeSessionSuspend || entry.Type == events.TypeSessionOpen {
		return store.Expendable(ctx)
	}
	return ctx
}

// drop notes in the ledger where something was first dropped, so that the result says so whichever
// task gives it.
func (h *hold) drop(ctx context.Context, entry *record.Entry, stream events.Stream, offset int64) error {
	if _, noted := entry.Dropped[stream]; noted || entry.Result != nil {
		return nil
	}
	if entry.Dropped == nil {
		entry.Dropped = map[events.Stream]int64{}
	}
	entry.Dropped[stream] = offset
	return h.Store.SaveEntry(ctx, h.address, entry)
}

// dropsOutput reports whether output is not to be published. A stream that was cut stays cut, so
// that what is stored of it has no hole.
func (h *hold) dropsOutput(ctx context.Context, entry *record.Entry, output events.Output) (bool, error) {
	if _, cut := entry.Dropped[output.Stream]; !cut && !h.Store.Exhausted(ctx, h.address.Tenant) {
		return false, nil
	}
	return true, h.drop(ctx, entry, output.Stream, output.Offset)
}

// publishEmitted stores an event of the sandbox's own, if there is room. j is its work, or nil.
func (h *hold) publishEmitted(ctx context.Context, j *job, e event.Event, occasion string) error {
	if !h.Store.Exhausted(ctx, h.address.Tenant) {
		return h.Store.Emit(ctx, h.address, events.KindAgent, e, occasion)
	}
	zerolog.Ctx(ctx).Warn().Msg("dropped an event from the sandbox, as the tenant has used its storage budget")
	if j == nil {
		return nil
	}
	return h.drop(ctx, j.entry, agentEvents, 0)
}

// owningUpTo returns a result that is true about what was dropped.
func owningUpTo(dropped map[events.Stream]int64, result events.Result) events.Result {
	var what []string
	if offset, cut := dropped[events.Stdout]; cut {
		result.StdoutBytes, result.Capped = offset, true
	}
	if offset, cut := dropped[events.Stderr]; cut {
		result.StderrBytes, result.Capped = offset, true
	}
	_, emitted := dropped[agentEvents]
	if emitted {
		what = append(what, "emitted events")
	}
	if len(dropped) > len(what) {
		what = append(what, "output events")
	}
	if len(what) > 0 {
		note := strings.Join(what, " and ") + " were dropped, as the tenant has used its storage budget"
		result.Message = strings.TrimPrefix(result.Message+"; "+note, "; ")
	}
	return result
}
