package task

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
	"github.com/lullwake/lullwake/services/worker/internal/egress"
)

// A new pod is attached to only once it has an identity. A pod in use that loses its identity is
// given another, and meanwhile its work goes on and new work waits.

// lease is what Serve knows of its pod's identity.
type lease struct {
	until time.Time
	// off says that the profile has no identity, and that any epoch has been revoked.
	off bool
	// lostAt and cause are set while there is none.
	lostAt time.Time
	cause  error
	// abort is set while a handshake is under way.
	abort context.CancelFunc
}

func (h *hold) egressEnv() map[string]string {
	return h.Egress.Env(h.profile(), h.address, h.record.OpenedAt, time.Now())
}

// egressSecrets returns what must not be stored with the session's output.
func (h *hold) egressSecrets() []string {
	return h.Egress.Secrets(h.profile(), h.address, h.record.OpenedAt, time.Now())
}

func (h *hold) handshake() egress.Handshake {
	return egress.Handshake{
		Settings: &h.Egress, Store: h.Store, Provider: h.Provider,
		Address: h.address, Profile: h.record.Profile, Sandbox: h.task.Sandbox, Fence: h.task.Fence,
	}
}

func (h *hold) newPod() bool { return h.record.Pod != h.task.Sandbox.PodUID }

// identify makes one attempt. The wait is spread over tasks, so that a close is heard in between.
func (h *hold) identify(ctx context.Context) error {
	profile := h.profile()
	if !h.newPod() {
		return nil
	}
	if err := h.Egress.Check(profile); err != nil {
		return refused(err)
	}
	if !h.Egress.Attests(profile) {
		return nil
	}
	_, err := h.handshake().Attempt(ctx)
	notLive, ok := errors.AsType[*egress.NotLiveError](err)
	switch {
	case !ok:
		return err
	case errors.Is(err, sandbox.ErrNoSidecar):
		return refused(notLive.Cause)
	case time.Since(notLive.Since) >= h.Egress.Timeout:
		return refused(h.noIdentity(notLive.Cause))
	}
	return sandboxError{err}
}

func (h *hold) noIdentity(cause error) error {
	return fmt.Errorf("the sandbox got no identity within %s: %w", events.Duration(h.Egress.Timeout), cause)
}

// misdirected refuses a new pod whose template sends its programs to another proxy or model host.
func (h *hold) misdirected(welcome wire.Welcome, setup wire.Setup) error {
	i := slices.IndexFunc(welcome.Overridden, func(name string) bool { return h.Egress.IsAddress(setup.Egress[name]) })
	if i < 0 || !h.newPod() {
		return nil
	}
	name := welcome.Overridden[i]
	return refused(fmt.Errorf("the sandbox's template sets %s, and not to %s", name, setup.Egress[name]))
}

// revokeUnless revokes the session's epoch, unless it is that of a pod.
func (h *hold) revokeUnless(ctx context.Context, podUID string) error {
	epoch, err := h.Store.Identity(ctx, h.address)
	if err != nil || epoch.PodUID == podUID || epoch.Fence > h.task.Fence {
		return err
	}
	return h.Store.RevokeIdentity(ctx, h.address, epoch)
}

// keepIdentity reads the lease, and sets about a new epoch if there is none.
func (r *reader) keepIdentity(ctx context.Context) (err error) {
	profile, l := r.profile(), &r.runner.lease
	if !r.Egress.Attests(profile) {
		// The operator may have turned it off.
		if l.off {
			return nil
		}
		l.until, l.off = time.Time{}, true
		return r.revokeUnless(ctx, "")
	}
	l.off = false
	handshake := r.handshake()
	if l.until, err = handshake.Lease(ctx); err != nil || !l.until.IsZero() {
		l.lostAt, l.cause = time.Time{}, nil
		return err
	}
	if l.cause == nil {
		zerolog.Ctx(ctx).Warn().Msg("the sandbox's identity has lapsed or been revoked; giving it another")
		l.lostAt, l.cause = time.Now(), errors.New("its lease ended")
	}
	if l.abort != nil || r.runner.ending != nil || r.Egress.Check(profile) != nil {
		return nil
	}
	var until time.Time
	l.abort = r.runner.transfer(ctx, func(ctx context.Context) (err error) {
		until, err = handshake.Attempt(ctx)
		return err
	}, func(_ context.Context, err error) error {
		l.until, l.cause, l.abort = until, err, nil
		if notLive, ok := errors.AsType[*egress.NotLiveError](err); ok {
			l.cause = notLive.Cause
		}
		return nil
	})
	return nil
}

// awaitsEgress reports whether work cannot start for now, and why if it is to wait no longer.
func (r *reader) awaitsEgress(t *turn) (waits bool, cause error) {
	profile, l := r.profile(), r.runner.lease
	if err := r.Egress.Check(profile); err != nil {
		return true, err
	}
	if !r.Egress.Attests(profile) || time.Now().Before(l.until) {
		return false, nil
	}
	if errors.Is(l.cause, sandbox.ErrNoSidecar) {
		return true, l.cause
	}
	if l.cause != nil && min(time.Since(l.lostAt), time.Since(t.storedAt)) >= r.Egress.Timeout {
		return true, r.noIdentity(l.cause)
	}
	return true, nil
}
