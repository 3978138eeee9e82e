package task

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// beginLife opens the session, or rejects the event if the tenant has no room. The record has
// the sandbox's name before anything is created.
func (r *reader) beginLife(ctx context.Context, t *turn) error {
	profile, err := r.profileFor(t.Input)
	if err != nil {
		return err
	}
	if !t.closes {
		limit := r.Catalog.Quota(r.address.Tenant).Open
		admitted, err := r.mayOpen(ctx, limit)
		if err != nil {
			return err
		}
		if !admitted {
			return r.reject(ctx, t, events.ReasonQuota, fmt.Sprintf("the tenant may have %d open at once; close another session first", limit))
		}
	}
	r.record.Open = true
	r.record.Incarnation++
	r.record.Life = record.Life{
		OpenedBy: t.key, OpenedAt: time.Now().UTC(), Inherited: r.input.scouted, Profile: profile.Name,
		IdleTimeout: profile.IdleTimeout, MaxLifetime: profile.MaxLifetime, MaxAsleep: profile.MaxAsleep, LifetimeChosen: true,
		Namespace: profile.Namespace, Container: profile.Container, Ephemeral: profile.Ephemeral,
	}
	if request, ok := t.Request.(*events.SessionOpen); ok {
		r.applySettings(request)
		r.record.ContainerEnv, r.record.Volumes, r.record.Amended = request.ContainerEnv, request.Volumes, false
	}
	return r.save(ctx)
}

func (r *reader) open(ctx context.Context, t *turn, request *events.SessionOpen) error {
	life, failed := &r.record.Life, r.record.Change.State == events.StateFailed
	// After a failure, leaving them out takes back what may have been the cause.
	if r.claimMayChange() && (r.changesClaim(request) || failed && len(life.ContainerEnv)+len(life.Volumes) > 0) {
		life.ContainerEnv, life.Volumes, life.Unfit = request.ContainerEnv, request.Volumes, true
		r.unsaved = true
	}
	if r.runner == nil && (life.Workspace == "" || failed) {
		// Its answer says that the session can be used, so it waits for a sandbox.
		return nil
	}
	r.applySettings(request)
	r.reviewSetup()
	return r.answerActive(ctx, t)
}

// claimMayChange reports whether the session has no sandbox that is used or on its way.
func (r *reader) claimMayChange() bool {
	return r.record.Workspace == "" && !r.record.Change.State.HasPod()
}

func (r *reader) changesClaim(request *events.SessionOpen) bool {
	return len(request.ContainerEnv)+len(request.Volumes) > 0 &&
		(!slices.Equal(request.ContainerEnv, r.record.ContainerEnv) || !slices.Equal(request.Volumes, r.record.Volumes))
}

func (r *reader) applySettings(request *events.SessionOpen) {
	life := &r.record.Life
	lifetime, labels := life.MaxLifetime, life.Labels
	setTimers(life, request)
	life.LifetimeChosen = true
	life.Env, life.Labels = merged(life.Env, request.Env), merged(life.Labels, request.Labels)
	if life.MaxLifetime != lifetime || !maps.Equal(life.Labels, labels) {
		r.setAmended(true)
	}
}

func merged(base, over map[string]string) map[string]string {
	all := make(map[string]string, len(base)+len(over))
	maps.Copy(all, base)
	maps.Copy(all, over)
	return all
}
