package task

import (
	"context"
	"strings"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
)

// agentEvents is the key in [store.Entry.Dropped] for what an agent has emitted.
const agentEvents = events.Stream(events.KindAgent)

// judgeBudget refuses all but stops while the tenant has no storage left.
func (r *reader) judgeBudget(ctx context.Context, t *turn) *events.Refusal {
	tenant := r.address.Tenant
	_, cancels := t.Request.(*events.Cancel)
	// A stop for a session that is not open leaves a record, and there is no end to such names.
	if stops(t.Request) && (cancels || r.record.Open || !r.Store.Overdrawn(tenant)) || t.uploaded {
		return nil
	}
	var brought int64
	if object := events.ObjectOf(t.Request); object != nil {
		brought = object.Size
	}
	cause := r.Store.Shortage(ctx, tenant, brought)
	if cause == "" {
		return nil
	}
	return refuse(events.ReasonQuota, "%s; there is room again as that expires, or once the operator raises quota.storage", cause)
}

// expendable marks the writing of an answer that records no work, and that a producer can have
// any number of.
func expendable(ctx context.Context, entry *store.Entry) context.Context {
	if entry.Rejected() || entry.Type == events.TypeCancel || entry.Type == events.TypeSessionSuspend {
		return store.Expendable(ctx)
	}
	return ctx
}

// drop notes in the ledger where something was first dropped, so that the result says so whichever
// task gives it.
func (h *hold) drop(ctx context.Context, entry *store.Entry, stream events.Stream, offset int64) error {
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
func (h *hold) dropsOutput(ctx context.Context, entry *store.Entry, output events.Output) (bool, error) {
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
