package inbox

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/pkg/events"
)

// judge says why an event is rejected whatever the tenant's budget, or returns nil.
func (in *Inbox) judge(c *candidate) *events.Refusal {
	profile, unknown := in.profileFor(c.Input)
	if unknown != nil {
		ends := in.record.Open && onlyEnds(c.Request) || isPurge(c.Request) && in.record.Unpurged()
		if !ends && errors.Is(unknown, catalog.ErrUnknownTenant) {
			return refuse(events.ReasonUnknownTenant, "%s", unknown)
		}
		if !ends && !isPurge(c.Request) {
			return refuse(events.ReasonUnknownProfile, "%s", unknown)
		}
		// A session has to be closable even after its profile has been removed.
		profile = catalog.DefaultProfile()
	}
	switch {
	case int64(c.size) > profile.MaxEventSize:
		return refuse(events.ReasonTooLarge, "the event has %d bytes and the limit is %d; send large content as an object", c.size, profile.MaxEventSize)
	case c.Refusal != nil:
		return c.Refusal
	case c.queue.control && !events.Overtakes(c.Request):
		return refuse(events.ReasonInvalidEvent, "the control subject takes only events that overtake the queue; send this to %s", in.address.InSubject())
	case in.standingRefusal(c) != nil:
		return in.standingRefusal(c)
	case in.fromBackup(c) && destroys(c.Request):
		return refuse(events.ReasonExpired, "the event is from before NATS was restored, and could destroy later work; send it again if it is still meant")
	case !c.OpenedAt.IsZero() && !(in.record.Open && in.record.OpenedAt.Equal(c.OpenedAt)):
		return refuse(events.ReasonSessionClosed, "the session that was opened at %s is closed", c.OpenedAt.Format(time.RFC3339))
	case c.Passive && !in.record.Change.State.TakesWork():
		return refuse(events.ReasonAsleep, "the session is not awake, and a passive event wakes nothing")
	case in.needsResume(c) && !in.mayResume(c):
		return refuse(events.ReasonPaused, "the session is paused; send %s with resume: true", events.TypeSessionWake)
	case in.record.Incarnation > 0 && !in.record.Open && !isPurge(c.Request) && !in.reopens(c):
		return refuse(events.ReasonSessionClosed, "the session is closed; send %s with a new id to start it afresh", events.TypeSessionOpen)
	case c.Cause.Source == in.address.Source() && c.queue == in.input && c.sequence <= in.record.Inherited:
		return refuse(events.ReasonSessionClosed, "the session has been closed since it sent itself this event")
	case !c.Expires.IsZero() && in.now.After(c.Expires):
		return refuse(events.ReasonExpired, "the event expired at %s, before it could start", c.Expires.UTC().Format(time.RFC3339))
	case in.record.Open && c.Profile != "" && c.Profile != in.record.Profile:
		return refuse(events.ReasonConflict, "the session has the profile %q, not %q; close it to change that", in.record.Profile, c.Profile)
	case c.beside && profile.Tools.HoldsPaths() && racesPathRules(c.Request):
		return refuse(events.ReasonDenied, "queue: false is denied, because the profile's path rules hold only for file events that take turns")
	}
	if handed := forAgent(c.Input); handed != nil {
		if meant := events.MeantType(handed.Type()); meant != "" && !takesAsItIs(profile, handed.Type(), meant) {
			return refuse(events.ReasonInvalidEvent, "the type %q is not one of Lullwake's, and would do nothing: send %s, or name it in the profile's types", handed.Type(), meant)
		}
		if isTurn(profile, handed) && profile.Harness == nil {
			return refuse(events.ReasonNoHarness, "the profile %q has no harness to take a turn", profile.Name)
		}
	}
	return in.judgeRequest(c, profile)
}

// racesPathRules reports whether work could swap a symlink in, or meet one, between another's check and its use.
func racesPathRules(request events.Request) bool {
	return strings.HasPrefix(request.Type(), events.TypePrefix+"file.") && request.Type() != events.TypeFileWatch
}

// takesAsItIs reports whether a type that looks like a slip has a use under a profile.
func takesAsItIs(profile catalog.Profile, eventType, meant string) bool {
	turn, mapped := profile.Meaning(eventType)
	return mapped || turn && meant == events.TypePrompt
}

func refuse(reason, format string, args ...any) *events.Refusal {
	return &events.Refusal{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// profileFor returns the profile that the session has, or would get from this event.
func (in *Inbox) profileFor(input *events.Input) (catalog.Profile, error) {
	name := input.Profile
	if _, opens := input.Request.(*events.SessionOpen); in.record.Open || name == "" && !opens {
		name = in.record.Profile
	}
	return in.config.Catalog.Resolve(in.address.Tenant, name)
}

// standingRefusal applies the refusal of what was waiting at a failure or a forced close.
func (in *Inbox) standingRefusal(c *candidate) *events.Refusal {
	standing := in.record.Refusal
	switch {
	case isPurge(c.Request):
		return nil
	case len(in.record.Purges) > 0:
		return refuse(events.ReasonSessionClosed, "the session is being purged")
	case standing == nil, c.queue.control && (!c.beside || c.sequence > standing.Control), !c.queue.control && c.sequence > standing.Through:
		return nil
	case standing.Reason != events.ReasonSessionClosed && onlyEnds(c.Request) && !c.beside:
		return nil
	}
	return &events.Refusal{Reason: standing.Reason, Message: standing.Message}
}

func (in *Inbox) reopens(c *candidate) bool {
	if c.key == in.record.OpenedBy {
		// It was still waiting at the close, and would go round for ever.
		return false
	}
	_, opens := c.Request.(*events.SessionOpen)
	// The session's own alarms and its agent's requests end with it.
	return opens || in.profile().Reopen && !onlyEnds(c.Request) && c.Cause.Source != in.address.Source()
}
