package provision

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/hold"
	"github.com/lullwake/lullwake/internal/session/inbox"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

const (
	// connectTimeout bounds the opening of the stream, and then the runner's answer.
	connectTimeout = 40 * time.Second
	// bindTimeout is that of a pooled sandbox, whose runner has had time to start.
	bindTimeout = 15 * time.Second
	// statusLag is how long the cluster has to say why a runner was started again.
	statusLag      = 10 * time.Second
	statusInterval = 200 * time.Millisecond
)

var (
	errOutdated = errors.New("it was built from an earlier version of the template")
	errVolatile = errors.New("the template has no persistent volume at /sandbox, so the files would go at the first sleep: " +
		"give it one, or say ephemeral: true in the profile and open a new session")
)

// Env returns the variables that the session's commands start with.
func (s *Sandbox) Env() map[string]string {
	h := s.hold
	given := map[string]string{"LULLWAKE_TENANT": h.Address.Tenant, "LULLWAKE_SESSION": h.Address.Session}
	return inbox.Merged(given, s.Egress.Env(h.Resolve(), h.Address, h.OpenedAt, time.Now()), h.Env)
}

// Setup returns what the runner is to be given.
func (s *Sandbox) Setup() wire.Setup {
	h, profile, now := s.hold, s.hold.Resolve(), time.Now()
	return wire.Setup{
		Env: s.Env(), Egress: s.Egress.Env(profile, h.Address, h.OpenedAt, now), Secrets: s.Egress.Secrets(profile, h.Address, h.OpenedAt, now),
		Policy: profile.Tools, Harness: profile.Harness, Servers: profile.Servers,
		MaxEventSize: profile.MaxEventSize, EventRate: profile.EventRate, GracePeriod: profile.GracePeriod,
	}
}

// Connect attaches to the runner. A pooled sandbox that fails the bind check is turned down, and
// gives no client. A dozer's processes go on, unless they are to be kept frozen.
func (s *Sandbox) Connect(ctx context.Context, setup wire.Setup, keepFrozen bool) (client *wire.Client, welcome wire.Welcome, err error) {
	h := s.hold
	s.keepFrozen = keepFrozen
	if h.Task.Sandbox.Volatile && !h.Ephemeral && h.Workspace == "" {
		return nil, welcome, hold.Refused(errVolatile)
	}
	if h.Pooled(h.Task.Sandbox) {
		return s.bind(ctx, setup)
	}
	if err := s.prepare(ctx); err != nil {
		return nil, welcome, err
	}
	conn, err := s.dial(ctx, connectTimeout)
	if err != nil {
		return nil, welcome, err
	}
	if client, welcome, err = s.greet(ctx, conn, setup, connectTimeout); err == nil && h.Restarted(welcome.Process) {
		s.explainRestart(ctx)
	}
	return client, welcome, err
}

// prepare gives the pod what it must have before its runner hears of the session.
func (s *Sandbox) prepare(ctx context.Context) error {
	if err := s.regainResources(ctx); err != nil {
		return err
	}
	return s.identify(ctx)
}

// explainRestart waits for the cluster to catch up with a runner that is already back in its pod.
func (s *Sandbox) explainRestart(ctx context.Context) {
	wait, cancel := context.WithTimeout(ctx, statusLag)
	defer cancel()
	for h := s.hold; wait.Err() == nil; time.Sleep(statusInterval) {
		// A read that fails costs only the explanation.
		if status, _ := s.Provider.Get(wait, s.ref()); status.Restarts > h.Restarts && status.Ended.PodUID == h.Pod {
			h.Task.Sandbox.Restarts, h.Task.Sandbox.Ended = status.Restarts, status.Ended
			return
		}
	}
}

func (s *Sandbox) turnDown(ctx context.Context, why error) {
	zerolog.Ctx(ctx).Warn().AnErr("cause", why).Msg("a pooled sandbox failed the bind check; starting one on demand")
	s.hold.TurnDown()
}

// bind attaches to a pooled sandbox, or turns it down.
func (s *Sandbox) bind(ctx context.Context, setup wire.Setup) (client *wire.Client, welcome wire.Welcome, err error) {
	// The template is compared while the stream opens, so a warm start waits for only one of them.
	var outdated bool
	var comparing sync.WaitGroup
	dialling, giveUp := context.WithCancel(ctx)
	defer giveUp()
	comparing.Go(func() {
		if outdated, err = s.compare(ctx); err != nil {
			giveUp()
		}
	})
	conn, unfit := s.dial(dialling, bindTimeout)
	comparing.Wait()
	if err == nil && !outdated && unfit != nil && !errors.Is(unfit, context.DeadlineExceeded) {
		// The API server may have been away, which is no fault of the sandbox's. It has just answered.
		conn, unfit = s.dial(ctx, bindTimeout)
	}
	if err == nil && unfit == nil && !outdated {
		err = s.prepare(ctx)
	}
	if conn != nil && (err != nil || outdated) {
		_ = conn.Close() // it gets neither the session's env nor its harness
	}
	switch {
	case errors.Is(err, errSpareMissed):
		s.hold.MissSpare()
		return nil, welcome, nil
	case errors.Is(err, sandbox.ErrNoSidecar):
		unfit = err
	case err != nil:
		return nil, welcome, err
	case errors.Is(unfit, sandbox.ErrRefused):
		// The cluster would deny us any other sandbox as well.
		return nil, welcome, unfit
	case outdated:
		unfit = errOutdated
	case unfit == nil:
		client, welcome, unfit = s.greet(ctx, conn, setup, bindTimeout)
	}
	if unfit == nil || ctx.Err() != nil {
		return client, welcome, unfit
	}
	s.turnDown(ctx, unfit)
	return nil, welcome, nil
}

func (s *Sandbox) compare(ctx context.Context) (outdated bool, err error) {
	if s.marked != nil {
		return false, s.awaitMark(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, providerTimeout)
	defer cancel()
	return provided(s.Provider.Outdated(ctx, s.ref()))
}

// greet gives the runner its setup. It closes conn if it fails.
func (s *Sandbox) greet(ctx context.Context, conn io.ReadWriteCloser, setup wire.Setup, timeout time.Duration) (*wire.Client, wire.Welcome, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	client, welcome, err := wire.Attach(ctx, conn, wire.Hello{
		Owner: fmt.Sprintf("%s/%d", s.hold.Address, s.hold.Incarnation), PodUID: s.hold.Task.Sandbox.PodUID, Fence: s.hold.Task.Fence, Setup: setup,
		KeepFrozen: s.keepFrozen, Parting: s.parting, Restoring: s.hold.Seed != "", LargestOutput: s.hold.Store.LargestOutput(),
	})
	if errors.Is(err, wire.ErrWrongOwner) || errors.Is(err, wire.ErrVersion) {
		err = fmt.Errorf("%w: %w", sandbox.ErrRefused, err)
	}
	if err != nil {
		return nil, welcome, unreachable(err)
	}
	if err := s.misdirected(welcome, setup); err != nil {
		_ = client.Close() // no work has been sent
		return nil, welcome, err
	}
	return client, welcome, nil
}

func unreachable(err error) error { return hold.OfSandbox(fmt.Errorf("reach the runner: %w", err)) }

// CanUpgrade reports whether a suspend and a resume would bring the sandbox another runner.
func (s *Sandbox) CanUpgrade(ctx context.Context) (bool, error) {
	if upgrader, ok := s.Provider.(sandbox.Upgrader); ok {
		return upgrader.CanUpgrade(ctx, s.ref())
	}
	return false, nil
}
