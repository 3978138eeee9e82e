package worker

import (
	"context"
	"fmt"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/internal/ring"
)

const (
	terminationCheck = 5 * time.Second
	// listLag is how far Temporal's list may be behind, or its clock.
	listLag = time.Minute
	// successorDelay lets whoever terminated a workflow start another.
	successorDelay = 2 * time.Second
	// successorGap spreads the load when many are terminated at once.
	successorGap = 20 * time.Millisecond
)

// succeedTerminated starts a workflow in the place of each that is terminated, until ctx ends. The
// events that were waiting have had their doorbell, and would wait for the reaper's next pass.
func (w *worker) succeedTerminated(ctx context.Context) {
	seen := map[string]bool{}
	for lookedAt := time.Now(); await.Sleep(ctx, terminationCheck); {
		now, listed := time.Now(), map[string]bool{}
		query := fmt.Sprintf("ExecutionStatus = 'Terminated' AND CloseTime BETWEEN '%s' AND '%s'",
			lookedAt.Add(-listLag).UTC().Format(time.RFC3339Nano), now.Add(-successorDelay).UTC().Format(time.RFC3339Nano))
		err := w.eachWorkflow(ctx, query, func(id, run string) error {
			if address, ok := ring.AddressOf(id); ok && !seen[run] {
				if err := w.Rouse(ctx, address); err != nil {
					return err
				}
				zerolog.Ctx(ctx).Info().Str("tenant", address.Tenant).Str("session", address.Session).Msg("the session's workflow was terminated, and has a successor")
				await.Sleep(ctx, successorGap)
			}
			seen[run], listed[run] = true, true
			return nil
		})
		if err == nil {
			seen, lookedAt = listed, now
		} else {
			zerolog.Ctx(ctx).Debug().Err(err).Msg("cannot look for terminated workflows")
		}
	}
}
