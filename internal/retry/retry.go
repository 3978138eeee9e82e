// Package retry sets up github.com/cenkalti/backoff as Lullwake uses it: pauses double, with no
// jitter and no limit on the total time.
package retry

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Doubling returns pauses that start at first and grow to longest.
func Doubling(first, longest time.Duration) *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: first, MaxInterval: longest, Multiplier: 2}
}

var errAgain = errors.New("try again")

// Tries counts from 0: at once, even if ctx has ended, and then after each pause until it does.
// The caller chooses the error for that, where [backoff.Retry] would drop the last try's.
func Tries(ctx context.Context, pauses backoff.BackOff) iter.Seq[int] {
	return func(yield func(int) bool) {
		try := -1
		_, _ = backoff.Retry(ctx, func() (_ struct{}, err error) {
			if try++; yield(try) {
				err = errAgain
			}
			return struct{}{}, err
		}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0))
	}
}
