package service

import (
	"context"
	"errors"
	"time"

	"github.com/rs/zerolog"
)

const (
	// maxRetryDelay bounds how long a server that is back goes unnoticed.
	maxRetryDelay   = 2 * time.Second
	firstRetryDelay = 100 * time.Millisecond
	remindInterval  = 30 * time.Second
)

// hopeless marks an error that waiting will not cure.
type hopeless struct{ error }

// waitFor repeats try until it succeeds, and says now and then what it is waiting for.
func waitFor(ctx context.Context, server, address string, try func() error) error {
	var said time.Time
	for delay := firstRetryDelay; ; delay = min(2*delay, maxRetryDelay) {
		err := try()
		if err == nil {
			return nil
		}
		if final, ok := errors.AsType[hopeless](err); ok {
			return final.error
		}
		if time.Since(said) > remindInterval && ctx.Err() == nil {
			zerolog.Ctx(ctx).Warn().Err(err).Str("address", address).Msg("waiting for " + server)
			said = time.Now()
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(delay):
		}
	}
}
