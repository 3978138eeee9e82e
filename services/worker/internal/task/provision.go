package task

import (
	"context"
	"fmt"
	"time"

	"github.com/lullwake/lullwake/internal/session"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

const providerTimeout = 20 * time.Second

// provision performs the tasks that are one call to the provider.
func provision(ctx context.Context, h *hold) (session.TaskDone, error) {
	// The time runs from before the claim, so a worker that stalls after it makes no late call.
	call, cancel := context.WithTimeout(ctx, providerTimeout)
	defer cancel()
	if err := h.claim(ctx, 0); err != nil {
		return session.TaskDone{}, err
	}
	status, err := h.callProvider(call)
	if err != nil {
		return session.TaskDone{}, sandboxError{err}
	}
	if h.unsaved {
		err = h.save(ctx)
	}
	return session.TaskDone{Sandbox: status}, err
}

func (h *hold) callProvider(ctx context.Context) (sandbox.Status, error) {
	ref, fence, kind := h.ref(), h.task.Fence, h.task.Kind
	// A sandbox that has been used is never created again: that would be an empty workspace.
	used := h.record.Workspace != ""
	switch {
	case kind == session.Start && used:
		return h.Provider.Resume(ctx, ref, fence)
	case kind == session.Start:
		return h.create(ctx)
	case kind == session.Suspend, kind == session.Release && used:
		return h.Provider.Suspend(ctx, ref, fence)
	case kind == session.Release:
		return h.discard(ctx)
	case kind == session.Delete:
		return h.Provider.Delete(ctx, ref)
	case kind == session.Observe:
		return h.Provider.Get(ctx, ref)
	}
	return sandbox.Status{}, fmt.Errorf("unknown task %q", kind)
}

func (h *hold) create(ctx context.Context) (sandbox.Status, error) {
	profile, err := h.Catalog.Resolve(h.address.Tenant, h.record.Profile)
	if err != nil {
		return sandbox.Status{}, fmt.Errorf("%w: %w", sandbox.ErrRefused, err)
	}
	status, err := h.Provider.Create(ctx, sandbox.Spec{Ref: h.ref(), Pool: profile.Pool})
	if err == nil && (status.Phase == sandbox.PhaseSuspending || status.Phase == sandbox.PhaseSuspended) {
		// It was suspended before its first use.
		return h.Provider.Resume(ctx, h.ref(), h.task.Fence)
	}
	return status, err
}

// discard deletes a sandbox that was never used. It keeps the template that it was made from,
// so the next may do better. That one gets another name, which no late delete can hit.
func (h *hold) discard(ctx context.Context) (sandbox.Status, error) {
	status, err := h.Provider.Delete(ctx, h.ref())
	if err == nil {
		h.record.Incarnation++
		h.unsaved = true
	}
	return status, err
}
