package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go"
	"golang.org/x/sync/singleflight"

	"github.com/lullwake/lullwake/internal/retry"
	"github.com/lullwake/lullwake/internal/tunnel"
	"github.com/lullwake/lullwake/internal/tunnel/bus"
	"github.com/lullwake/lullwake/pkg/events"
)

// Why [Session.Dial] or [Session.Terminal] fails. Test for them with [errors.Is]. A session that
// cannot be woken gives a [*ResultError].
var (
	// ErrNotListening means that no server in the sandbox has the port.
	ErrNotListening = errors.New("nothing is listening")
	// ErrTooManyTunnels means that the session or a worker has as many connections as it may.
	ErrTooManyTunnels = errors.New("too many tunnels")
)

const (
	// portWait is how long a port has to start listening, and wakeFactor times that if its session was asleep.
	portWait, wakeFactor = 5 * time.Second, 6
	maxDialPause         = 250 * time.Millisecond
	// wakeTimeout is how long a wake's result is waited for before another is sent.
	wakeTimeout = 2 * time.Minute
)

// openTunnel asks until a runner accepts or refuses. It does not wait for its wake's result, which
// may be queued behind a long command.
func (s *Session) openTunnel(ctx context.Context, request tunnel.Request, profile string) (*tunnel.Stream, error) {
	request.Version, request.OpenedAt = tunnel.Version, s.openedAt
	if err := errors.Join(s.address.Validate(), request.Validate(), s.permitTunnel(request, profile)); err != nil {
		return nil, err
	}
	resumes := request.Terminal != nil && request.Terminal.Resume
	opens := request.Terminal != nil && !resumes && s.openedAt.IsZero()
	var woken <-chan singleflight.Result
	usual := cmp.Or(request.Wait, portWait)
	wait, obstacle := usual, ErrUnavailable
	for pauses := retry.Doubling(minRetryPause, maxDialPause); ; {
		if !request.Metrics {
			request.Wait = within(ctx, wait)
		}
		stream, err := bus.Dial(ctx, s.client.nc, s.address, request, s.client.stamp)
		code := tunnel.CodeOf(err)
		switch absent := code == tunnel.NotFound || code == tunnel.Closed; {
		case err == nil:
			return stream, nil
		case ctx.Err() != nil:
		case code == tunnel.Asleep && request.Metrics:
			return nil, err
		// A terminal outlives a doze, and no deeper sleep.
		case code == tunnel.Asleep && (!resumes || err.Error() == string(events.StateDozing)), absent && opens:
			wait, obstacle = wakeFactor*usual, errors.New("the session is not yet awake")
			if woken == nil && absent {
				woken = s.wake(profile)
			} else if woken == nil {
				woken = s.wake("")
			}
		case code != tunnel.Broken, s.client.nc.IsClosed(), errors.Is(err, nats.ErrMaxPayload):
			return nil, s.explainTunnel(err)
		default:
			if denied := s.client.denial(bus.Prefix); denied != nil {
				return nil, denied
			}
			obstacle = fmt.Errorf("%w (%s)", ErrUnavailable, err.Error())
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("%w: %w", obstacle, ctx.Err())
		case result := <-woken:
			if woken = nil; result.Err != nil {
				return nil, result.Err
			}
		case <-time.After(pauses.NextBackOff()):
		}
	}
}

func (s *Session) permitTunnel(request tunnel.Request, profile string) error {
	if request.Metrics {
		return s.scopes().Need("reading metrics", events.ScopeRead)
	}
	if request.Terminal == nil {
		return s.scopes().Need("a port", events.ScopePorts)
	}
	return cmp.Or(s.scopes().Need("a terminal", events.ScopeExec), s.scopes().PermitProfile(profile))
}

// within shortens a wait for a port so that its answer can come before ctx ends.
func within(ctx context.Context, wait time.Duration) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return min(wait, max(0, time.Until(deadline)/10*8))
	}
	return wait
}

// wakes lets the many requests of one page share an event.
var wakes singleflight.Group

// wake reports an error only if the session will not wake.
func (s *Session) wake(profile string) <-chan singleflight.Result {
	return wakes.DoChan(fmt.Sprintf("%p %s %s %d", s.client.connection, s.address, profile, s.openedAt.UnixNano()), func() (any, error) {
		ctx, cancel := context.WithTimeout(context.Background(), wakeTimeout)
		defer cancel()
		// Whoever may open the tunnel may wake the session for it.
		result, err := s.Limited(events.AllScopes).doAs(ctx, uuid.NewString(), profile, &events.SessionWake{})
		switch {
		case errors.Is(err, ErrInputFull), ctx.Err() != nil:
			// What is waiting will wake it.
			time.Sleep(maxRetryPause)
			return nil, nil
		case err != nil:
			return nil, err
		}
		return nil, result.Err()
	})
}

var tunnelErrors = map[tunnel.Code]error{
	tunnel.Denied: ErrDenied, tunnel.NotListening: ErrNotListening, tunnel.TooMany: ErrTooManyTunnels,
	tunnel.CannotStart: ErrTerminalNotStarted, tunnel.NoTerminal: ErrTerminalGone, tunnel.Taken: ErrTerminalTaken,
}

func (s *Session) explainTunnel(err error) error {
	switch code := tunnel.CodeOf(err); {
	case code == tunnel.NotFound:
		return fmt.Errorf("%w: %s", ErrNotFound, s.address)
	case code == tunnel.Closed:
		return fmt.Errorf("%w: %s", ErrSessionClosed, s.address)
	case code == tunnel.Asleep && (err.Error() == string(events.StateSuspending) || err.Error() == string(events.StateSuspended)):
		return fmt.Errorf("%w: the session was suspended", ErrTerminalGone)
	case code == tunnel.Asleep:
		return fmt.Errorf("%w: its sandbox has stopped, and the session is %s", ErrTerminalGone, err.Error())
	case tunnelErrors[code] != nil:
		return fmt.Errorf("%w: %s", tunnelErrors[code], err.Error())
	}
	return err
}
