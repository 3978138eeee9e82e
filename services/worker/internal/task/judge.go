package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// turn is one event being dealt with, and the ledger's entry for its source and id.
type turn struct {
	*item
	*events.Input
	entry *record.Entry
}

// process deals with an event, or leaves it not done if it has to wait.
func (r *reader) process(ctx context.Context, it *item) error {
	t, err := r.turn(ctx, it)
	if err != nil {
		return err
	}
	if t == nil {
		r.finish(it)
		return nil
	}
	if seen, err := r.repeat(ctx, t); seen || err != nil {
		return err
	}
	if refusal := r.judge(t); refusal != nil {
		return r.reject(ctx, t, refusal.Reason, refusal.Message)
	}
	if refusal, err := r.judgeBudget(ctx, t); err != nil {
		return err
	} else if refusal != nil {
		return r.reject(ctx, t, refusal.Reason, refusal.Message)
	}
	return r.act(ctx, t)
}

// turn returns nil for an event that is no longer in the log.
func (r *reader) turn(ctx context.Context, it *item) (*turn, error) {
	input, err := it.load(ctx)
	if err != nil || input == nil {
		return nil, err
	}
	entry, err := r.Store.Entry(ctx, r.address, it.key)
	return &turn{item: it, Input: input, entry: entry}, err
}

// own reports whether the entry was made for this very message, by a task that was cut off.
func (t *turn) own() bool {
	return t.entry.Log == t.queue.log.ID && t.entry.Cause.Sequence == t.sequence
}

// repeat deals with an event that the ledger already knows: a duplicate, or one read again.
func (r *reader) repeat(ctx context.Context, t *turn) (seen bool, err error) {
	entry := t.entry
	switch {
	case !entry.Exists(), entry.Rejected() && !t.own():
		return false, nil
	case entry.Cause.Digest != t.Cause.Digest:
		// The entry stays that of the event that had the id first.
		return true, r.answerAside(ctx, t, events.Result{
			Outcome: events.OutcomeRejected, Reason: events.ReasonIDReused,
			Message: "this source and id have been used for an event with another type or data; use a new id",
		})
	case entry.Result != nil:
		err = r.publishResult(ctx, entry, t)
	case entry.Journal != "":
		return r.handedOver(ctx, t)
	case t.own() && !r.awaitsStop(t.key):
		// A stop that was cut off before the record had it.
		return false, nil
	}
	if err == nil {
		r.finish(t.item)
	}
	return true, err
}

// handedOver deals with an event whose work may have reached a runner, and has no result.
func (r *reader) handedOver(ctx context.Context, t *turn) (seen bool, err error) {
	switch {
	case r.unfinished(t.key) || t.queue.log.Control:
		// The one result answers this message too.
		r.finish(t.item)
		return true, nil
	case r.runner == nil && r.record.Open && r.standingRefusal(t) == nil:
		// Only the runner can tell.
		return true, nil
	case r.runner == nil || t.entry.Journal != r.record.Journal:
		return true, r.conclude(ctx, t, lost("the sandbox that it was handed to is gone"))
	case t.entry.Cancel != "":
		return true, r.conclude(ctx, t, cancelled(t.entry.Cancel))
	}
	// The journal that it was meant for is whole and does not have it, so it never started.
	return false, nil
}

// judge says why an event is rejected, or returns nil.
func (r *reader) judge(t *turn) *events.Refusal {
	profile, unknown := r.profileFor(t.Input)
	if unknown != nil {
		if !r.record.Open || !stops(t.Request) {
			reason := events.ReasonUnknownProfile
			if errors.Is(unknown, catalog.ErrUnknownTenant) {
				reason = events.ReasonUnknownTenant
			}
			return refuse(reason, "%s", unknown)
		}
		// A session has to be closable even after its profile has been removed.
		profile = catalog.DefaultProfile()
	}
	switch {
	case int64(t.size) > profile.MaxEventSize:
		return refuse(events.ReasonTooLarge, "the event has %d bytes and the limit is %d; send large content as an object", t.size, profile.MaxEventSize)
	case t.Refusal != nil:
		return t.Refusal
	case t.queue.log.Control && !isControl(t.Input):
		return refuse(events.ReasonInvalidEvent, "the control subject takes only cancel, and suspend or close with force; send this to %s", r.address.InSubject())
	case r.standingRefusal(t) != nil:
		return r.standingRefusal(t)
	case r.record.Incarnation > 0 && !r.record.Open && !r.reopens(t):
		return refuse(events.ReasonSessionClosed, "the session is closed; send %s with a new id to start it afresh", events.TypeSessionOpen)
	case t.Cause.Source == r.address.Source() && t.queue == r.input && t.sequence <= r.record.Inherited:
		return refuse(events.ReasonSessionClosed, "the session has been closed since it sent itself this event")
	case !t.Expires.IsZero() && time.Now().After(t.Expires):
		return refuse(events.ReasonExpired, "the event expired at %s, before it could start", t.Expires.UTC().Format(time.RFC3339))
	case r.record.Open && t.Profile != "" && t.Profile != r.record.Profile:
		return refuse(events.ReasonConflict, "the session has the profile %q, not %q; close it to change that", r.record.Profile, t.Profile)
	}
	if handed := forAgent(t.Input); handed != nil {
		if meant := events.MeantType(handed.Type()); meant != "" && !takesAsItIs(profile, handed.Type(), meant) {
			return refuse(events.ReasonInvalidEvent, "the type %q is not one of Lullwake's, and would do nothing: send %s, or name it in the profile's types", handed.Type(), meant)
		}
		if isTurn(profile, handed) && profile.Harness == nil {
			return refuse(events.ReasonNoHarness, "the profile %q has no harness to take a turn", profile.Name)
		}
	}
	return cmp.Or(r.judgeConflicts(t, profile), r.judgeLimits(t, profile), r.judgeTimers(t, profile), r.judgeRoom(t))
}

// takesAsItIs reports whether a type that looks like a slip has a use under a profile.
func takesAsItIs(profile catalog.Profile, eventType, meant string) bool {
	turn, mapped := profile.Meaning(eventType)
	return mapped || turn && meant == events.TypePrompt
}

// judgeConflicts refuses what cannot be done to this session's kind of sandbox.
func (r *reader) judgeConflicts(t *turn, profile catalog.Profile) *events.Refusal {
	switch request := t.Request.(type) {
	case *events.SessionSuspend:
		if r.record.Open && r.record.Ephemeral || !r.record.Open && profile.Ephemeral {
			return refuse(events.ReasonConflict, "the session's workspace is ephemeral and would not survive a suspend; close it instead")
		}
	case *events.SessionOpen:
		if r.record.Open && !r.claimMayChange() && r.changesClaim(request) {
			return refuse(events.ReasonConflict, "the session's sandbox has other volumes or containerEnv; close it to change that")
		}
	}
	return nil
}

func refuse(reason, format string, args ...any) *events.Refusal {
	return &events.Refusal{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// profileFor returns the profile that the session has, or would get from this event.
func (r *reader) profileFor(t *events.Input) (catalog.Profile, error) {
	name := t.Profile
	if _, opens := t.Request.(*events.SessionOpen); r.record.Open || name == "" && !opens {
		name = r.record.Profile
	}
	return r.Catalog.Resolve(r.address.Tenant, name)
}

// standingRefusal applies the refusal of what was waiting at a failure or a forced close.
func (r *reader) standingRefusal(t *turn) *events.Refusal {
	standing := r.record.Refusal
	if standing == nil || t.queue.log.Control || t.sequence > standing.Through ||
		standing.Reason != events.ReasonSessionClosed && stops(t.Request) {
		return nil
	}
	return &events.Refusal{Reason: standing.Reason, Message: standing.Message}
}

func (r *reader) reopens(t *turn) bool {
	if t.key == r.record.OpenedBy {
		// It was still waiting at the close, and would go round for ever.
		return false
	}
	_, opens := t.Request.(*events.SessionOpen)
	// The session's own alarms and its agent's requests end with it.
	return opens || r.profile().Reopen && !stops(t.Request) && t.Cause.Source != r.address.Source()
}

// stops reports whether a request ends something, and so needs no sandbox.
func stops(request events.Request) bool {
	switch request.(type) {
	case *events.Cancel, *events.SessionSuspend, *events.SessionClose:
		return true
	}
	return false
}
