package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

const (
	providerTimeout = 20 * time.Second
	// expiryGrace is how long after the session's lifetime the cluster deletes its sandbox,
	// should Lullwake not have.
	expiryGrace = time.Hour
	// clockSkew is how far the cluster's clock may be behind this one.
	clockSkew = 5 * time.Second
	// runnerSettings is the prefix of the variables that only a template may set.
	runnerSettings = "LULLWAKE_"
)

// provision performs the tasks that are calls to the provider.
func provision(ctx context.Context, h *hold) (signals.TaskDone, error) {
	// The time runs from before the claim, so a worker that stalls after it makes no late call.
	call, cancel := context.WithTimeout(ctx, providerTimeout)
	defer cancel()
	if err := h.claim(ctx, 0); err != nil {
		return signals.TaskDone{}, err
	}
	if h.task.Kind == signals.Start {
		// A sandbox that was resumed from outside has not been through the queue, and counts too.
		if _, err := h.Store.Join(ctx, store.AwakeLine, h.address); err != nil {
			return signals.TaskDone{}, err
		}
	}
	stops := h.task.Kind == signals.Suspend || h.task.Kind == signals.Release || h.task.Kind == signals.Delete
	if stops || h.record.Unfit {
		if err := h.revokeUnless(ctx, ""); err != nil {
			return signals.TaskDone{}, err
		}
	}
	status, err := h.callProvider(call)
	if err == nil && (h.task.Kind == signals.Start || h.task.Kind == signals.Observe) {
		err = h.revokeUnless(ctx, status.PodUID)
	}
	if err == nil && h.unsaved {
		err = h.save(ctx)
	}
	return signals.TaskDone{Sandbox: status}, err
}

func (h *hold) callProvider(ctx context.Context) (sandbox.Status, error) {
	ref, fence, kind := h.ref(), h.task.Fence, h.task.Kind
	// A sandbox that has been used is never created again: that would be an empty workspace.
	used := h.record.Workspace != ""
	switch {
	case kind == signals.Start:
		// A label that the cluster refuses must not keep anyone from the workspace.
		if err := h.update(ctx); err != nil && !errors.Is(err, sandbox.ErrRefused) {
			return sandbox.Status{}, err
		}
		if used {
			return provided(h.Provider.Resume(ctx, ref, fence))
		}
		return h.create(ctx)
	case kind == signals.Suspend, kind == signals.Release && used:
		return provided(h.Provider.Suspend(ctx, ref, fence))
	case kind == signals.Release:
		h.record.OnDemand = false
		return h.discard(ctx)
	case kind == signals.Delete:
		return provided(h.Provider.Delete(ctx, ref))
	case kind == signals.Observe:
		return h.observe(ctx)
	case kind == signals.Update:
		h.tryUpdate(ctx, providerTimeout)
		return sandbox.Status{}, nil
	}
	return sandbox.Status{}, fmt.Errorf("unknown task %q", kind)
}

// observe reports a runner that has been started again as one still on its way, so that users
// hear of its end however quickly it was back.
func (h *hold) observe(ctx context.Context) (sandbox.Status, error) {
	status, err := provided(h.Provider.Get(ctx, h.ref()))
	if status.Phase == sandbox.PhaseReady && status.PodUID == h.record.Pod && status.Restarts > h.record.Restarts {
		status.Phase = sandbox.PhasePending
	}
	podLost := status.Phase != sandbox.PhaseReady || status.PodUID != h.record.Pod
	if evicter, ok := h.Provider.(sandbox.Evicter); ok && err == nil && podLost && isAwake(h.record.Change.State) {
		// An eviction also ends the pod's containers, and is the better explanation.
		status.Ended = cmp.Or(evicter.Eviction(ctx, h.ref(), h.record.Pod), status.Ended)
	}
	return status, err
}

// provided marks an error as the provider's.
func provided[T any](value T, err error) (T, error) {
	if err != nil {
		err = sandboxError{err}
	}
	return value, err
}

func (h *hold) create(ctx context.Context) (sandbox.Status, error) {
	if h.record.Unfit {
		if _, err := h.discard(ctx); err != nil {
			return sandbox.Status{}, err
		}
	}
	spec, err := h.spec()
	if err != nil {
		return sandbox.Status{}, err
	}
	status, err := provided(h.Provider.Create(ctx, spec))
	if !status.Created.IsZero() && status.Created.Before(h.record.OpenedAt.Add(-clockSkew)) {
		// Its record was lost, and its files must not be discarded as those of an unused sandbox.
		h.record.Workspace, h.unsaved = status.UID, true
	}
	switch {
	case err != nil:
	case status.Phase == sandbox.PhaseSuspending || status.Phase == sandbox.PhaseSuspended:
		// It was suspended before its first use.
		return provided(h.Provider.Resume(ctx, spec.Ref, h.task.Fence))
	case status.Phase != sandbox.PhaseReady && h.pooled(status):
		// What an old template built may never get as far as the rest of the bind check.
		var outdated bool
		if outdated, err = provided(h.Provider.Outdated(ctx, spec.Ref)); outdated {
			h.turnDown(ctx, errOutdated)
			return h.create(ctx)
		}
	}
	return status, err
}

func (h *hold) spec() (sandbox.Spec, error) {
	r := h.record
	profile, err := h.Catalog.Resolve(h.address.Tenant, r.Profile)
	if err != nil {
		return sandbox.Spec{}, refused(err)
	}
	env := slices.Clone(r.ContainerEnv)
	for i := range env {
		// One of them is a command, which would run whatever the tool policy says.
		if strings.HasPrefix(env[i].Name, runnerSettings) {
			return sandbox.Spec{}, refused(fmt.Errorf("containerEnv cannot set %s: names that begin with %s are the runner's settings",
				env[i].Name, runnerSettings))
		}
		env[i].ContainerName = cmp.Or(env[i].ContainerName, r.Container)
	}
	return sandbox.Spec{Ref: h.ref(), Settings: h.settings(), Pools: profile.Pools, OnDemand: r.OnDemand, Env: env, Volumes: r.Volumes}, nil
}

func (h *hold) settings() sandbox.Settings {
	settings := sandbox.Settings{Labels: h.record.Labels, ShutdownPolicy: h.profile().ShutdownPolicy}
	if closeAt := h.record.LifetimeEnd(); !closeAt.IsZero() {
		settings.ExpiresAt = closeAt.Add(expiryGrace)
	}
	return settings
}

// discard deletes a sandbox that was never used. It keeps the template that it was made from,
// so the next may do better. That one gets another name, which no late delete can hit.
func (h *hold) discard(ctx context.Context) (sandbox.Status, error) {
	status, err := provided(h.Provider.Delete(ctx, h.ref()))
	if err != nil {
		return status, err
	}
	h.record.Unfit = false
	h.record.Incarnation++
	return status, h.save(ctx)
}
