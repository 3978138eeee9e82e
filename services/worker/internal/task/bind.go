package task

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rs/zerolog"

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
	if !h.pooled(h.task.Sandbox) {
		return h.dial(ctx, setup, runnerTimeout)
	}

	// The template is compared while the stream opens, so a warm start waits for only one of them.
	var outdated bool
	compared := make(chan error)
	go func() {
		call, cancel := context.WithTimeout(ctx, providerTimeout)
		defer cancel()
		var err error
		outdated, err = provided(h.Provider.Outdated(call, h.ref()))
		compared <- err
	}()
	client, welcome, unfit := h.dial(ctx, setup, bindTimeout)
	err := <-compared
	if outdated {
		unfit = errOutdated
	}
	if err == nil && unfit != nil {
		h.turnDown(ctx, unfit)
		err = errUnfit
	}
	if err != nil && client != nil {
		_ = client.Close() // nothing has been sent
	}
	return client, welcome, err
}

func (h *hold) dial(ctx context.Context, setup wire.Setup, timeout time.Duration) (client *wire.Client, welcome wire.Welcome, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	target := h.task.Sandbox
	conn, err := h.Provider.Dial(ctx, sandbox.Endpoint{Ref: h.ref(), Name: target.Name, Container: h.record.Container})
	if err == nil {
		client, welcome, err = wire.Attach(ctx, conn, wire.Hello{
			Owner: fmt.Sprintf("%s/%d", h.address, h.record.Incarnation), PodUID: target.PodUID, Fence: h.task.Fence, Setup: setup,
		})
	}
	if errors.Is(err, wire.ErrWrongOwner) || errors.Is(err, wire.ErrVersion) {
		err = fmt.Errorf("%w: %w", sandbox.ErrRefused, err)
	}
	if err != nil {
		return nil, welcome, sandboxError{fmt.Errorf("reach the runner: %w", err)}
	}
	if lack := lacks(welcome, setup); lack != "" {
		_ = client.Close() // nothing has been sent
		return nil, welcome, sandboxError{fmt.Errorf("%w: the sandbox's runner cannot %s; put a newer one in the template", sandbox.ErrRefused, lack)}
	}
	return client, welcome, nil
}

// lacks says what part of a setup the runner would ignore.
func lacks(welcome wire.Welcome, setup wire.Setup) string {
	switch {
	case setup.Policy.Restricts() && !slices.Contains(welcome.Features, wire.FeaturePolicy):
		return "enforce the profile's tool policy"
	case (setup.Harness != nil || len(setup.Servers) > 0) && !slices.Contains(welcome.Features, wire.FeatureAgents):
		return "run the profile's harness and servers"
	}
	return ""
}
