// Package provision gets a session its sandbox: it makes the provider's calls, reaches the runner,
// and gives the pod an identity and its way out.
package provision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/hold"
	"github.com/lullwake/lullwake/internal/reach"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

const (
	providerTimeout = 20 * time.Second
	// runnerSettings is the prefix of the variables that only a template may set.
	runnerSettings = "LULLWAKE_"
)

// Sandbox is a session's, as one task uses it.
type Sandbox struct {
	Provider sandbox.Provider
	Runners  *reach.Dialer
	Egress   Egress
	Stocks   Stocks
	hold     *hold.Hold
	lease    lease
	// late is that of the last [reach.Conn], and is not looked at before lateFrom.
	late     <-chan record.Pin
	lateFrom time.Time
	// resizing keeps apart the task's calls to a [sandbox.Resizer], which share its fence.
	resizing sync.Mutex
	// keepFrozen says that the task attaches to a dozer without thawing it, and parting that it
	// attaches only to take the last snapshot.
	keepFrozen, parting bool
	// marked gives the outcome of marking the spare that this task has taken.
	marked <-chan error
}

// New returns the sandbox that a task's record names, which need not exist.
func New(h *hold.Hold, provider sandbox.Provider, runners *reach.Dialer, egress Egress, stocks Stocks) *Sandbox {
	return &Sandbox{Provider: provider, Runners: runners, Egress: egress, Stocks: stocks, hold: h}
}

func (s *Sandbox) ref() sandbox.Ref { return s.hold.Ref(s.hold.Address) }

// Perform does a task that is a call to the provider.
func (s *Sandbox) Perform(ctx context.Context) (status sandbox.Status, err error) {
	h, kind := s.hold, s.hold.Task.Kind
	// The time runs from before the fence, so a worker that stalls after it makes no late call.
	call, cancel := context.WithTimeout(ctx, providerTimeout)
	defer cancel()
	h.WriteFence(time.Now(), 0)
	if err := h.Flush(ctx); err != nil {
		return status, err
	}
	if kind == signals.Start {
		// A sandbox that was resumed from outside has not been through the queue, and counts too.
		if _, err := h.Store.Join(ctx, store.AwakeLine, h.Address); err != nil {
			return status, err
		}
	}
	if kind == signals.Suspend || kind == signals.Release || kind == signals.Delete || h.Unfit {
		if err := s.revokeUnless(ctx, ""); err != nil {
			return status, err
		}
	}
	if status, err = s.call(call); err == nil && (kind == signals.Start || kind == signals.Observe) {
		err = s.revokeUnless(ctx, status.PodUID)
	}
	if err != nil {
		return status, err
	}
	h.SaveChanges()
	return status, h.Flush(ctx)
}

func (s *Sandbox) call(ctx context.Context) (sandbox.Status, error) {
	task := s.hold.Task
	if task.Kind == signals.Start {
		// A label that the cluster refuses must not keep anyone from the workspace.
		if err := s.amend(ctx); err != nil && !errors.Is(err, sandbox.ErrRefused) {
			return sandbox.Status{}, err
		}
	}
	switch s.hold.Call() {
	case record.Create:
		return s.create(ctx)
	case record.Resume:
		return s.resume(ctx)
	case record.Shrink:
		return s.shrink(ctx)
	case record.Suspend:
		return provided(s.Provider.Suspend(ctx, s.ref(), task.Fence))
	case record.Discard:
		return s.discard(ctx)
	case record.Shed:
		return s.shed(ctx)
	case record.Delete:
		return provided(s.Provider.Delete(ctx, s.ref()))
	case record.Get:
		return s.observe(ctx)
	case record.Amend:
		s.TryAmend(ctx, providerTimeout)
		return sandbox.Status{}, nil
	}
	return sandbox.Status{}, fmt.Errorf("unknown task %q", task.Kind)
}

// observe reports a runner that has been started again as one still on its way, so that users
// hear of its end however quickly it was back.
func (s *Sandbox) observe(ctx context.Context) (sandbox.Status, error) {
	status, err := provided(s.Provider.Get(ctx, s.ref()))
	if status.Phase == sandbox.PhaseReady && status.PodUID == s.hold.Pod && status.Restarts > s.hold.Restarts {
		status.Phase = sandbox.PhasePending
	}
	podLost := status.Phase != sandbox.PhaseReady || status.PodUID != s.hold.Pod
	if evicter, ok := s.Provider.(sandbox.Evicter); ok && err == nil && podLost && (s.hold.Change.State.TakesWork() || s.hold.Dozes()) {
		// An eviction also ends the pod's containers, and is the better explanation.
		status.Ended = cmp.Or(evicter.Eviction(ctx, s.ref(), s.hold.Pod), status.Ended)
	}
	return status, err
}

// provided marks an error as the provider's.
func provided[T any](value T, err error) (T, error) { return value, hold.OfSandbox(err) }

func (s *Sandbox) create(ctx context.Context) (sandbox.Status, error) {
	if err := s.settleSpare(ctx); err != nil {
		return sandbox.Status{}, err
	}
	if s.hold.Unfit {
		if _, err := s.discard(ctx); err != nil {
			return sandbox.Status{}, err
		}
	}
	spec, err := s.spec()
	if err != nil {
		return sandbox.Status{}, err
	}
	status, err := provided(s.Provider.Create(ctx, spec))
	s.hold.Created(status)
	switch {
	case err != nil:
	case status.Phase == sandbox.PhaseSuspending || status.Phase == sandbox.PhaseSuspended:
		// It was suspended before its first use.
		return provided(s.Provider.Resume(ctx, s.ref(), s.hold.Task.Fence))
	case status.Phase != sandbox.PhaseReady && s.hold.Pooled(status):
		// What an old template built may never get as far as the rest of the bind check.
		var outdated bool
		if outdated, err = provided(s.Provider.Outdated(ctx, s.ref())); outdated {
			s.turnDown(ctx, errOutdated)
			return s.create(ctx)
		}
	}
	return status, err
}

func (s *Sandbox) spec() (sandbox.Spec, error) {
	h := s.hold
	profile, err := h.Catalog.Resolve(h.Address.Tenant, h.Profile)
	if err != nil {
		return sandbox.Spec{}, hold.Refused(err)
	}
	env := slices.Clone(h.ContainerEnv)
	for i := range env {
		// One of them is a command, which would run whatever the tool policy says.
		if strings.HasPrefix(env[i].Name, runnerSettings) {
			return sandbox.Spec{}, hold.Refused(fmt.Errorf("containerEnv cannot set %s: names that begin with %s are the runner's settings",
				env[i].Name, runnerSettings))
		}
		env[i].ContainerName = cmp.Or(env[i].ContainerName, h.Container)
	}
	return sandbox.Spec{Ref: s.ref(), Settings: s.settings(), Pools: profile.Pools, OnDemand: h.OnDemand, Env: env, Volumes: h.Volumes}, nil
}

func (s *Sandbox) settings() sandbox.Settings {
	return sandbox.Settings{Labels: s.hold.Labels, ExpiresAt: s.hold.ExpiresAt(), ShutdownPolicy: s.hold.Resolve().ShutdownPolicy}
}

func (s *Sandbox) discard(ctx context.Context) (sandbox.Status, error) {
	status, err := provided(s.Provider.Delete(ctx, s.ref()))
	if err != nil {
		return status, err
	}
	s.hold.Discarded(time.Now())
	return status, s.hold.Flush(ctx)
}

// amend brings the claim in line with what session.open has changed.
func (s *Sandbox) amend(ctx context.Context) error {
	if !s.hold.Amended {
		return nil
	}
	if err := s.Provider.Update(ctx, s.ref(), s.settings()); err != nil {
		return hold.OfSandbox(err)
	}
	s.hold.SetAmended(false)
	return nil
}

// TryAmend does so if it is time to, and does not let a cluster that fails get in the session's way.
func (s *Sandbox) TryAmend(ctx context.Context, timeout time.Duration) {
	if !s.hold.AmendDue(time.Now()) {
		return
	}
	call, cancel := context.WithTimeout(ctx, min(timeout, providerTimeout))
	defer cancel()
	if err := s.amend(call); err != nil {
		zerolog.Ctx(ctx).Warn().Err(err).Msg("cannot give the sandbox the session's new labels or lifetime")
		s.hold.AmendFailed(time.Now())
	}
}
