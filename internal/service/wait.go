package service

import (
	"context"
	"errors"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/retry"
)

const (
	// maxRetryDelay bounds how long a server that is back goes unnoticed.
	maxRetryDelay   = 2 * time.Second
	firstRetryDelay = 100 * time.Millisecond
	remindInterval  = 30 * time.Second
)

// refusal marks an error that waiting will not cure.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// Refused reports whether err says that a server is there, but it and the settings disagree.
func Refused(err error) bool {
	_, is := errors.AsType[refusal](err)
	return is
}

// WaitFor repeats try until it succeeds, and says now and then what it is waiting for.
func WaitFor(ctx context.Context, server, address string, try func() error) error {
	var said time.Time
	var saidFix string
	for range retry.Tries(ctx, retry.Doubling(firstRetryDelay, maxRetryDelay)) {
		err := try()
		if err == nil || Refused(err) {
			return err
		}
		var fix string
		if missing, ok := errors.AsType[*Missing](err); ok {
			fix = missing.Command
		}
		if (time.Since(said) > remindInterval || fix != saidFix) && ctx.Err() == nil {
			line := zerolog.Ctx(ctx).Warn().Err(err).Str("address", address)
			if fix != "" {
				line = line.Str("fix", fix)
			}
			line.Msg("waiting for " + server)
			said, saidFix = time.Now(), fix
		}
	}
	return ctx.Err()
}
