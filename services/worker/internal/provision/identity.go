package provision

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/hold"
	"github.com/lullwake/lullwake/internal/session/inbox"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// A new pod is attached to, and a dozer thawed, only once it has an identity. A pod in use that loses its identity is
// given another, and meanwhile its work goes on and new work waits.

// lease is what Serve knows of its pod's identity.
type lease struct {
	until time.Time
	// off says that the profile has no identity, and that any that it had has been revoked.
	off bool
	// lostAt and cause are set while there is none.
	lostAt   time.Time
	cause    error
	renewing bool
}

func (s *Sandbox) handshake() handshake {
	return handshake{
		Egress: &s.Egress, Store: s.hold.Store, Provider: s.Provider,
		Address: s.hold.Address, Profile: s.hold.Profile, Sandbox: s.hold.Task.Sandbox, Fence: s.hold.Task.Fence,
	}
}

func (s *Sandbox) newPod() bool { return s.hold.Pod != s.hold.Task.Sandbox.PodUID }

// identify makes one attempt. The wait is spread over tasks, so that a close is heard in between.
func (s *Sandbox) identify(ctx context.Context) error {
	profile := s.hold.Resolve()
	if thaws := s.hold.Dozes() && !s.keepFrozen; !s.newPod() && !thaws {
		return nil
	}
	if err := s.Egress.Check(profile); err != nil {
		return hold.Refused(err)
	}
	if !s.Egress.Attests(profile) {
		return nil
	}
	_, err := s.handshake().Attempt(ctx)
	notLive, ok := errors.AsType[*notLiveError](err)
	switch {
	case !ok:
		return err
	case errors.Is(err, sandbox.ErrNoSidecar):
		return hold.Refused(notLive.Cause)
	case time.Since(notLive.Since) >= s.Egress.Timeout:
		return hold.Refused(s.noIdentity(notLive.Cause))
	}
	return hold.OfSandbox(err)
}

func (s *Sandbox) noIdentity(cause error) error {
	return fmt.Errorf("the sandbox got no identity within %s: %w", events.Duration(s.Egress.Timeout), cause)
}

// misdirected refuses a new pod whose template sends its programs to another proxy or model host.
func (s *Sandbox) misdirected(welcome wire.Welcome, setup wire.Setup) error {
	i := slices.IndexFunc(welcome.Overridden, func(name string) bool { return s.Egress.IsAddress(setup.Egress[name]) })
	if i < 0 || !s.newPod() {
		return nil
	}
	name := welcome.Overridden[i]
	return hold.Refused(fmt.Errorf("the sandbox's template sets %s, and not to %s", name, setup.Egress[name]))
}

// revokeUnless revokes the session's identity, unless it is that of a pod.
func (s *Sandbox) revokeUnless(ctx context.Context, podUID string) error {
	stored, err := s.hold.Store.Identity(ctx, s.hold.Address)
	if err != nil || stored.PodUID == podUID || stored.Fence > s.hold.Task.Fence {
		return err
	}
	return s.hold.Store.RevokeIdentity(ctx, s.hold.Address, stored)
}

// KeepIdentity reads the lease. If there is none, it has another identity got beside the task.
func (s *Sandbox) KeepIdentity(ctx context.Context, mayRenew bool, beside func(work func(context.Context) error, ended func(error) error)) (err error) {
	profile, l := s.hold.Resolve(), &s.lease
	if !s.Egress.Attests(profile) {
		// The operator may have turned it off.
		if l.off {
			return nil
		}
		l.until, l.off = time.Time{}, true
		return s.revokeUnless(ctx, "")
	}
	l.off = false
	handshake := s.handshake()
	if l.until, err = handshake.Lease(ctx); err != nil || !l.until.IsZero() {
		l.lostAt, l.cause = time.Time{}, nil
		return err
	}
	if l.cause == nil {
		zerolog.Ctx(ctx).Warn().Msg("the sandbox's identity has lapsed or been revoked; giving it another")
		l.lostAt, l.cause = time.Now(), errors.New("its lease ended")
	}
	if l.renewing || !mayRenew || s.Egress.Check(profile) != nil {
		return nil
	}
	l.renewing = true
	var until time.Time
	renew := func(ctx context.Context) (err error) {
		until, err = handshake.Attempt(ctx)
		return err
	}
	beside(renew, func(err error) error {
		if notLive, ok := errors.AsType[*notLiveError](err); ok {
			err = notLive.Cause
		}
		l.until, l.cause, l.renewing = until, err, false
		return nil
	})
	return nil
}

// Hindrance says what keeps work from starting for now, or is nil.
func (s *Sandbox) Hindrance() *inbox.Hindrance {
	profile, l := s.hold.Resolve(), s.lease
	switch unready := s.Egress.Check(profile); {
	case unready != nil:
		return &inbox.Hindrance{Cause: unready.Error()}
	case !s.Egress.Attests(profile) || time.Now().Before(l.until):
		return nil
	case l.cause == nil:
		return &inbox.Hindrance{}
	case errors.Is(l.cause, sandbox.ErrNoSidecar):
		return &inbox.Hindrance{Cause: l.cause.Error()}
	}
	return &inbox.Hindrance{Cause: s.noIdentity(l.cause).Error(), Since: l.lostAt, Patience: s.Egress.Timeout}
}
