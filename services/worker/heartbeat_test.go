package worker

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/serviceerror"
)

func TestASlowHeartbeatIsNotCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, finish := context.WithCancel(t.Context())
		var beats []error
		heartbeat(ctx, time.Second, func(call context.Context) error {
			time.Sleep(3 * time.Second)
			finish()
			beats = append(beats, call.Err())
			return serviceerror.NewNotFound("the activity has ended")
		})
		require.Equal(t, []error{nil}, beats)
	})
}

func TestATaskOutlivesAnOutageAndNotItsActivity(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answers := []error{nil, serviceerror.NewUnavailable("down"), context.DeadlineExceeded, nil, serviceerror.NewNotFound("timed out")}
		heartbeat(t.Context(), time.Second, func(context.Context) (err error) {
			err, answers = answers[0], answers[1:]
			return err
		})
		require.Empty(t, answers)
	})
}

func TestAnAwakeSessionBeatsSeldomAndAFailedBeatSoon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answers := []error{nil, serviceerror.NewUnavailable("down"), nil, serviceerror.NewNotFound("ended")}
		began, beats := time.Now(), []string{}
		heartbeat(t.Context(), beatInterval(DefaultTuning().HeartbeatTimeout), func(context.Context) error {
			beats = append(beats, time.Since(began).String())
			return answers[len(beats)-1]
		})
		require.Equal(t, []string{"10s", "20s", "21s", "31s"}, beats)
	})
}
