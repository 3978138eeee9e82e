package worker

import (
	"cmp"
	"context"
	"time"

	"github.com/rs/zerolog"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
)

const (
	// beatMargin is how long before its timeout an activity is heard from, where the timeout has
	// room for that. Temporal Cloud charges for each beat.
	beatMargin = 10 * time.Second
	beatRetry  = time.Second
)

func beatInterval(timeout time.Duration) time.Duration { return max(timeout/4, timeout-beatMargin) }

// whileWanted heartbeats for an activity until finish is called. The context that it returns ends
// early if Temporal has given up on the activity.
func (w *worker) whileWanted(ctx context.Context) (_ context.Context, finish context.CancelFunc) {
	info := activity.GetInfo(ctx)
	ctx, finish = context.WithCancel(ctx)
	go func() {
		defer finish()
		heartbeat(ctx, beatInterval(cmp.Or(info.HeartbeatTimeout, w.Tuning.HeartbeatTimeout)), func(ctx context.Context) error {
			return w.Temporal.RecordActivityHeartbeat(ctx, info.TaskToken)
		})
	}()
	return ctx, finish
}

// heartbeat returns when ctx ends, or when Temporal says that the activity is over. Work goes on
// while Temporal cannot be reached: a successor's fence would stop it.
//
// The SDK's own heartbeat is cut off when the next is due. That leaves a slow Temporal unsure of a
// write, so it reloads the whole shard, which makes it slower still.
func heartbeat(ctx context.Context, interval time.Duration, beat func(context.Context) error) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		call, cancel := context.WithTimeout(context.WithoutCancel(ctx), temporalTimeout)
		err := beat(call)
		cancel()
		switch {
		case isNotFound(err) || temporal.IsCanceledError(err):
			return
		case err != nil && ctx.Err() == nil:
			zerolog.Ctx(ctx).Warn().Err(err).Msg("cannot send a heartbeat")
			ticker.Reset(min(interval, beatRetry))
		default:
			ticker.Reset(interval)
		}
	}
}
