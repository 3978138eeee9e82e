// Package limit bounds what one client may take of the gateway. Each replica counts for itself.
package limit

import (
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// burstSeconds is how many seconds of its rate a key may spend at once: a page load is a burst.
const burstSeconds = 10

// maxKeys bounds memory. Keys beyond it share one bucket.
const maxKeys = 100_000

// Rate is a token bucket for each key.
type Rate struct {
	perSecond int

	mu      sync.Mutex
	buckets map[string]*rate.Limiter
	swept   time.Time
}

// NewRate returns buckets that fill at perSecond.
func NewRate(perSecond int) *Rate {
	return &Rate{perSecond: perSecond, buckets: map[string]*rate.Limiter{}}
}

// Take spends one of key's tokens, and reports whether there was one.
func (r *Rate) Take(key string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.swept) > burstSeconds*time.Second {
		r.swept = time.Now()
		// A full bucket is as good as none.
		maps.DeleteFunc(r.buckets, func(_ string, b *rate.Limiter) bool { return b.Tokens() >= float64(b.Burst()) })
	}
	key = r.slot(key)
	if r.buckets[key] == nil {
		r.buckets[key] = rate.NewLimiter(rate.Limit(r.perSecond), burstSeconds*r.perSecond)
	}
	return r.buckets[key].Allow()
}

// Spent reports whether Take would fail.
func (r *Rate) Spent(key string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	bucket := r.buckets[r.slot(key)]
	return bucket != nil && bucket.Tokens() < 1
}

func (r *Rate) slot(key string) string {
	if r.buckets[key] == nil && len(r.buckets) >= maxKeys {
		return ""
	}
	return key
}

// Count caps how many of something each key holds at once.
type Count struct {
	most int

	mu   sync.Mutex
	held map[string]int
}

// NewCount returns a cap of most for each key.
func NewCount(most int) *Count { return &Count{most: most, held: map[string]int{}} }

// Hold takes a place if key has one left. The caller must then Release it.
func (c *Count) Hold(key string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held[key] >= c.most {
		return false
	}
	c.held[key]++
	return true
}

// Release gives a place back.
func (c *Count) Release(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held[key]--; c.held[key] == 0 {
		delete(c.held, key)
	}
}
