// Package clock keeps the time of a sandbox's processes, which stands still while they are frozen.
package clock

import (
	"context"
	"sync"
	"time"
)

// Clock is safe for concurrent use. The zero value runs.
type Clock struct {
	mu sync.Mutex
	// stoppedAt is zero while it runs, and behind is the time that it has stood still before.
	stoppedAt time.Time
	behind    time.Duration
	// timers has when each is due.
	timers map[*time.Timer]time.Time
}

// Now is good only for comparing with the clock's other times.
func (c *Clock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.now()
}

func (c *Clock) now() time.Time {
	if c.stoppedAt.IsZero() {
		return time.Now().Add(-c.behind)
	}
	return c.stoppedAt.Add(-c.behind)
}

// Stop makes the clock and its timers stand still, if they do not already.
func (c *Clock) Stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stoppedAt.IsZero() {
		c.stoppedAt = time.Now()
	}
	for t := range c.timers {
		t.Stop()
	}
}

// Run undoes Stop.
func (c *Clock) Run() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.stoppedAt.IsZero() {
		c.behind, c.stoppedAt = c.behind+time.Since(c.stoppedAt), time.Time{}
	}
	for t, due := range c.timers {
		t.Reset(due.Sub(c.now()))
	}
}

// AfterFunc calls do in a goroutine of its own once the clock has run for d, unless stop comes first.
func (c *Clock) AfterFunc(d time.Duration, do func()) (stop func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var t *time.Timer
	t = time.AfterFunc(d, func() {
		c.mu.Lock()
		_, pending := c.timers[t]
		due := pending && c.stoppedAt.IsZero()
		if due {
			delete(c.timers, t)
		}
		c.mu.Unlock()
		if due {
			do()
		}
	})
	if c.timers == nil {
		c.timers = map[*time.Timer]time.Time{}
	}
	c.timers[t] = c.now().Add(d)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		t.Stop()
		delete(c.timers, t)
	}
}

// AwaitRunning reports whether the clock ran before ctx ended.
func (c *Clock) AwaitRunning(ctx context.Context) bool {
	c.mu.Lock()
	running := c.stoppedAt.IsZero()
	c.mu.Unlock()
	return running || c.Sleep(ctx, 0)
}

// Sleep reports whether the clock ran for d before ctx ended.
func (c *Clock) Sleep(ctx context.Context, d time.Duration) bool {
	due := make(chan struct{})
	defer c.AfterFunc(d, func() { close(due) })()
	select {
	case <-due:
		return true
	case <-ctx.Done():
		return false
	}
}
