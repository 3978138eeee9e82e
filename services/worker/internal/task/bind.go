package task

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// bindTimeout is how long a pooled sandbox's runner has to answer. It has had time to start.
const bindTimeout = 15 * time.Second

var (
	errOutdated = errors.New("it was built from an earlier version of the template")
	// errUnfit says that the sandbox has been turned down, and the record says so.
	errUnfit = errors.New("the pooled sandbox failed the bind check")
)

// pooled reports whether a sandbox came out of a pool and has yet to pass the bind check.
func (h *hold) pooled(status sandbox.Status) bool {
	return status.Warm && h.record.Workspace == "" && !h.record.OnDemand
}

// turnDown has the sandbox replaced by one made on demand.
func (h *hold) turnDown(ctx context.Context, why error) {
	zerolog.Ctx(ctx).Warn().AnErr("cause", why).Msg("a pooled sandbox failed the bind check; starting one on demand")
	h.record.Unfit, h.record.OnDemand, h.unsaved = true, true, true
}

// connect attaches to the runner, and makes the bind check if the sandbox is a pooled one.
func (h *hold) connect(ctx context.Context, setup wire.Setup) (*wire.Client, wire.Welcome, error) {
	if h.record.Unfit {
		// The task that found that out was cut off.
		return nil, wire.Welcome{}, errUnfit
	}
	if h.pooled(h.task.Sandbox) {
		return h.bind(ctx, setup)
	}
	if err := h.identify(ctx); err != nil {
		return nil, wire.Welcome{}, err
	}
	conn, err := h.dial(ctx, runnerTimeout)
	if err != nil {
		return nil, wire.Welcome{}, err
	}
	return h.greet(ctx, conn, setup, runnerTimeout)
}

// bind attaches to a pooled sandbox, or turns it down.
func (h *hold) bind(ctx context.Context, setup wire.Setup) (client *wire.Client, welcome wire.Welcome, err error) {
	// The template is compared while the stream opens, so a warm start waits for only one of them.
	var outdated bool
	var comparing errgroup.Group
	comparing.Go(func() (err error) {
		call, cancel := context.WithTimeout(ctx, providerTimeout)
		defer cancel()
		outdated, err = provided(h.Provider.Outdated(call, h.ref()))
		return err
	})
	conn, unfit := h.dial(ctx, bindTimeout)
	err = comparing.Wait()
	if err == nil && !outdated && unfit != nil && !errors.Is(unfit, context.DeadlineExceeded) {
		// The API server may have been away, which is no fault of the sandbox's. It has just answered.
		conn, unfit = h.dial(ctx, bindTimeout)
	}
	if err == nil && unfit == nil && !outdated {
		err = h.identify(ctx)
	}
	if conn != nil && (err != nil || outdated) {
		_ = conn.Close() // it gets neither the session's env nor its harness
	}
	switch {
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
		client, welcome, unfit = h.greet(ctx, conn, setup, bindTimeout)
	}
	if unfit == nil || ctx.Err() != nil {
		return client, welcome, unfit
	}
	h.turnDown(ctx, unfit)
	return nil, welcome, errUnfit
}

func (h *hold) dial(ctx context.Context, timeout time.Duration) (io.ReadWriteCloser, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := h.Provider.Dial(ctx, sandbox.Endpoint{Ref: h.ref(), Name: h.task.Sandbox.Name, Container: h.record.Container})
	if err != nil {
		return nil, unreachable(err)
	}
	return conn, nil
}

// greet gives the runner its setup. It closes conn if it fails.
func (h *hold) greet(ctx context.Context, conn io.ReadWriteCloser, setup wire.Setup, timeout time.Duration) (*wire.Client, wire.Welcome, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	client, welcome, err := wire.Attach(ctx, conn, wire.Hello{
		Owner: fmt.Sprintf("%s/%d", h.address, h.record.Incarnation), PodUID: h.task.Sandbox.PodUID, Fence: h.task.Fence, Setup: setup,
	})
	if errors.Is(err, wire.ErrWrongOwner) || errors.Is(err, wire.ErrVersion) {
		err = fmt.Errorf("%w: %w", sandbox.ErrRefused, err)
	}
	if err != nil {
		return nil, welcome, unreachable(err)
	}
	if err := h.misdirected(welcome, setup); err != nil {
		_ = client.Close() // no work has been sent
		return nil, welcome, err
	}
	return client, welcome, nil
}

func unreachable(err error) error { return sandboxError{fmt.Errorf("reach the runner: %w", err)} }
