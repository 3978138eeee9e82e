package inbox

import (
	"maps"
	"slices"
	"time"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// beginLife opens the session, and reports whether it has. The record has the sandbox's name before
// anything is created.
func (in *Inbox) beginLife(c *candidate) bool {
	profile, err := in.profileFor(c.Input)
	if err != nil {
		// It was removed this very moment.
		in.reject(c, refuse(events.ReasonUnknownProfile, "%s", err))
		return false
	}
	if !c.closes() {
		slot := ask(in, c.Item, &Admit{})
		if in.admitting = true; slot == nil {
			return false
		}
		if !slot.Admitted {
			in.reject(c, refuse(events.ReasonQuota, "the tenant may have %d open at once; close another session first", slot.Limit))
			return false
		}
	}
	if !in.pinned(c) {
		return false
	}
	r := in.record
	r.FileUsage(in.now)
	r.Open = true
	r.Incarnation++
	r.Life = newLife(profile, in.now.UTC())
	r.OpenedBy, r.Inherited = c.key, in.input.Scouted
	if from := origin(c); from != nil {
		r.Seed, r.ForkedBy, r.Env = from.ID, forkMark(c), from.Env
	}
	if request, ok := c.Request.(*events.SessionOpen); ok {
		in.applySettings(request)
		// Its time counts from the answer. This is for a start that fails.
		r.SetDeadline(in.now.Add(profile.StartTimeout), request.Deadline)
		r.ContainerEnv, r.Volumes, r.Amended = request.ContainerEnv, request.Volumes, false
	}
	in.doubtTimers(c)
	r.Save()
	return true
}

func newLife(profile catalog.Profile, now time.Time) record.Life {
	return record.Life{
		OpenedAt: now, Profile: profile.Name, Namespace: profile.Namespace, Container: profile.Container, Ephemeral: profile.Ephemeral,
		IdleTimeout: profile.IdleTimeout, DozeFor: profile.DozeFor, MaxLifetime: profile.MaxLifetime, MaxAsleep: profile.MaxAsleep, LifetimeChosen: true,
	}
}

func (in *Inbox) open(c *candidate, request *events.SessionOpen) {
	r, failed := in.record, in.record.Change.State == events.StateFailed
	// After a failure, leaving them out takes back what may have been the cause.
	if in.claimMayChange() && (in.changesClaim(request) || failed && len(r.ContainerEnv)+len(r.Volumes) > 0) {
		r.ContainerEnv, r.Volumes, r.Unfit = request.ContainerEnv, request.Volumes, true
		r.SaveLater()
	}
	if failed {
		in.resizeNextPod(request.Resources)
	}
	if in.awaitsFill(c) {
		return
	}
	// Its answer says that the session can be used, so it waits for a sandbox.
	if (in.runner != nil || r.HasFiles() && !failed) && in.resized(c, request.Resources) {
		in.applySettings(request)
		in.doubtTimers(c)
		in.answerActive(c)
	}
}

// claimMayChange reports whether the session has no sandbox that is used or on its way.
func (in *Inbox) claimMayChange() bool {
	return !in.record.HasFiles() && !in.record.Change.State.HasPod()
}

func (in *Inbox) changesClaim(request *events.SessionOpen) bool {
	return len(request.ContainerEnv)+len(request.Volumes) > 0 &&
		(!slices.Equal(request.ContainerEnv, in.record.ContainerEnv) || !slices.Equal(request.Volumes, in.record.Volumes))
}

func (in *Inbox) applySettings(request *events.SessionOpen) {
	life := &in.record.Life
	before := *life
	if !events.HasLabels(life.Labels, request.Labels) {
		in.record.FileUsage(in.now)
	}
	configure(life, in.now, request)
	if life.MaxLifetime != before.MaxLifetime || !maps.Equal(life.Labels, before.Labels) {
		in.record.SetAmended(true)
	}
	if in.record.Dozes() && life.DozeFor != before.DozeFor {
		in.record.LimitDoze(&life.DozeFor)
	}
	if in.runner != nil && !maps.Equal(life.Env, before.Env) {
		in.Yield()
	}
}

// configure gives a life what a session.open sets, apart from what goes into the claim.
func configure(life *record.Life, now time.Time, request *events.SessionOpen) {
	set := func(timer *time.Duration, given *events.Duration) {
		if given != nil {
			*timer = time.Duration(*given)
		}
	}
	set(&life.IdleTimeout, request.IdleTimeout)
	if !life.Ephemeral {
		set(&life.DozeFor, request.DozeFor)
	}
	set(&life.MaxLifetime, request.MaxLifetime)
	set(&life.MaxAsleep, request.MaxAsleep)
	life.SetDeadline(now, request.Deadline)
	if request.AutoResume != nil {
		life.AutoResume = *request.AutoResume
	}
	if len(request.Annotations) > 0 {
		life.Annotations = Merged(life.Annotations, request.Annotations)
	}
	life.Env, life.Labels, life.LifetimeChosen = Merged(life.Env, request.Env), Merged(life.Labels, request.Labels), true
}

// Merged returns the pairs of all the maps. A later one wins.
func Merged(layers ...map[string]string) map[string]string {
	all := map[string]string{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}
