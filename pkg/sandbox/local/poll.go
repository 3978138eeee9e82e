package local

import (
	"context"
	"time"

	"github.com/lullwake/lullwake/internal/retry"
)

// poll calls done, at first often, until it holds or fails or ctx ends.
func poll(ctx context.Context, done func() (bool, error)) error {
	for range retry.Tries(ctx, retry.Doubling(time.Millisecond, 16*time.Millisecond)) {
		if ctx.Err() != nil {
			break
		}
		if ok, err := done(); ok || err != nil {
			return err
		}
	}
	return ctx.Err()
}
