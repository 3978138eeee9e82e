package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/internal/blob"
	"github.com/lullwake/lullwake/internal/retry"
)

const (
	attemptTimeout    = 5 * time.Second
	maxAttemptTimeout = time.Minute
	minRetryPause     = 25 * time.Millisecond
	maxRetryPause     = time.Second
)

// retry repeats attempt, a request on subject, until it succeeds, fails for good or ctx ends.
func (c *Client) retry(ctx context.Context, subject string, timeout time.Duration, attempt func(context.Context) error) error {
	var last error
	// Each pause is from half of its nominal length to all of it, so that clients do not return together.
	pauses := retry.Doubling(minRetryPause*3/4, maxRetryPause*3/4)
	pauses.RandomizationFactor = 1.0 / 3
	for range retry.Tries(ctx, pauses) {
		if ctx.Err() != nil {
			break
		}
		attemptCtx, cancel := context.WithTimeout(ctx, timeout)
		err := attempt(attemptCtx)
		cancel()
		if err == nil || ctx.Err() == nil && !transient(err) {
			return err
		}
		if denied := c.denial(`"` + subject + `"`); denied != nil {
			return denied
		}
		if ctx.Err() == nil {
			last = err
		}
		if errors.Is(err, context.DeadlineExceeded) {
			// A service that is slow, not gone, needs longer.
			timeout = min(timeout+timeout/2, maxAttemptTimeout)
		}
	}
	switch {
	case errors.Is(last, nats.ErrReconnectBufExceeded):
		return fmt.Errorf("%w (the connection to NATS is down): %w", ErrUnavailable, ctx.Err())
	case last != nil:
		return fmt.Errorf("%w (%s): %w", ErrUnavailable, last.Error(), ctx.Err())
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fmt.Errorf("%w: %w", ErrUnavailable, ctx.Err())
	}
	return ctx.Err()
}

// denial returns the server's refusal of a subject that has part in it. That is reported apart from
// the request, which only goes unanswered.
func (c *Client) denial(part string) error {
	if err := c.nc.LastError(); errors.Is(err, nats.ErrPermissionViolation) && strings.Contains(err.Error(), part) {
		return err
	}
	return nil
}

func transient(err error) bool {
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return refusal.Code == api.CodeUnavailable
	}
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		return refusal.Code == 429 || refusal.Code >= 500 && !streamFull(err)
	}
	if _, ok := errors.AsType[*net.OpError](err); ok {
		// A large message is written at once, and may be the first to find the connection broken.
		return true
	}
	return slices.ContainsFunc([]error{
		context.DeadlineExceeded, nats.ErrTimeout, nats.ErrNoResponders, jetstream.ErrNoStreamResponse,
		nats.ErrReconnectBufExceeded, nats.ErrConnectionReconnecting, nats.ErrDisconnected,
	}, func(passing error) bool { return errors.Is(err, passing) })
}

// streamFull reads the description because the server has one code for all failures to store.
func streamFull(err error) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return blob.Full(err) ||
		ok && (refusal.Description == "maximum messages per subject exceeded" || refusal.Description == "maximum messages exceeded")
}
