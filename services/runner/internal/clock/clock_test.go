package clock

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTimersCountOnlyWhileTheClockRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c Clock
		began, own := time.Now(), c.Now()
		fired := make(chan time.Duration, 4)
		note := func() { fired <- time.Since(began) }
		c.AfterFunc(3*time.Second, note)
		stop := c.AfterFunc(2*time.Second, note)

		time.Sleep(time.Second)
		c.Stop()
		c.AfterFunc(time.Second, note)
		time.Sleep(time.Hour)
		c.Stop()
		stop()
		assert.Equal(t, time.Second, c.Now().Sub(own))
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		assert.False(t, c.AwaitRunning(ctx))

		c.Run()
		c.Run()
		assert.True(t, c.Sleep(t.Context(), time.Minute))
		assert.Equal(t, 2*time.Hour+2*time.Second, <-fired)
		assert.Equal(t, 2*time.Hour+3*time.Second, <-fired)
		assert.Empty(t, fired)
		assert.Equal(t, time.Minute+time.Second, c.Now().Sub(own))
	})
}
