package dev

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/dev/temporal"
)

const (
	// Temporal is given up on when maxCrashes runs in a row each end within steadyAfter.
	maxCrashes  = 3
	steadyAfter = time.Minute

	temporalGrace = 5 * time.Second
)

// keepRunning starts Temporal, and again whenever it dies, until stop is called. The end of ctx
// leaves it running, because the services need it while they stop. fail is told if it is given up on.
func keepRunning(ctx context.Context, server *temporal.Server, out io.Writer, fail func(error)) (stop func(), err error) {
	process, err := server.Start(ctx)
	if err != nil {
		return nil, err
	}
	done := make(chan struct{})
	supervise := func(ctx context.Context) error {
		for crashes := 1; ; crashes++ {
			began := time.Now()
			select {
			case <-ctx.Done():
				_ = process.Stop(temporalGrace) // Its database survives a kill as well.
				return nil
			case <-process.Done():
			}
			cause := server.ExitError(process)
			if time.Since(began) > steadyAfter {
				crashes = 1
			}
			if crashes == maxCrashes {
				return fmt.Errorf("giving up after %d crashes in a row: %w", crashes, cause)
			}
			zerolog.Ctx(ctx).Error().Err(cause).Msg("starting Temporal again")
			fmt.Fprintln(out, "Temporal has stopped. Starting it again.")
			var err error
			if process, err = server.Start(ctx); err != nil {
				return err
			}
			fmt.Fprintln(out, "Temporal is back.")
		}
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		defer close(done)
		if err := supervise(ctx); err != nil {
			fail(err)
		}
	}()
	return func() {
		cancel()
		<-done
	}, nil
}
