package dev

import (
	"context"
	"fmt"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/dev/child"
)

const (
	// Temporal is given up on when maxCrashes runs in a row each end within steadyAfter.
	maxCrashes  = 3
	steadyAfter = time.Minute

	temporalGrace = 5 * time.Second
)

// keepRunning starts Temporal again whenever its process dies, and stops it once ctx ends.
func (d *dev) keepRunning(ctx context.Context, process *child.Process) (err error) {
	for crashes := 1; ; crashes++ {
		began := time.Now()
		select {
		case <-ctx.Done():
			_ = process.Stop(temporalGrace) // Its database survives a kill as well.
			return nil
		case <-process.Done():
		}
		cause := d.temporal.ExitError(process)
		if time.Since(began) > steadyAfter {
			crashes = 1
		}
		if crashes == maxCrashes {
			return fmt.Errorf("giving up after %d crashes in a row: %w", crashes, cause)
		}
		zerolog.Ctx(ctx).Error().Err(cause).Msg("starting Temporal again")
		fmt.Fprintln(d.Out, "Temporal has stopped. Starting it again.")
		if process, err = d.temporal.Start(ctx); err != nil {
			return err
		}
		fmt.Fprintln(d.Out, "Temporal is back.")
	}
}
