package callers

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/singleflight"
	"k8s.io/utils/lru"

	"github.com/lullwake/lullwake/services/broker/internal/pace"
	"github.com/lullwake/lullwake/services/broker/internal/proxy"
)

const (
	maxEntries = 50_000
	// readTimeout is how long a store that is silent keeps a request waiting for its refusal.
	readTimeout = 2 * time.Second
	// Only a caller that floods the proxy while it is unknown ever meets this pace.
	readsPerSecond = 100
	readsBurst     = 200
)

// finding is a caller that was read.
type finding struct {
	caller proxy.Caller
	// holds is asked at each use, and can end the finding before the cache time does.
	holds func(now time.Time) bool
	// began is when the read did. What it found is no older.
	began time.Time
}

// cache keeps callers that were found. It does not remember that one was unknown, because its identity
// may go live at any moment; the reads that this costs are shared and paced instead.
type cache struct {
	life    time.Duration
	found   *lru.Cache
	flights singleflight.Group
	reads   *pace.Rates
}

func newCache(life time.Duration) *cache {
	return &cache{life: life, found: lru.New(maxEntries), reads: pace.NewRates(readsPerSecond, readsBurst)}
}

type reader func(context.Context) (finding, error)

func (c *cache) get(ctx context.Context, name string, read reader) (proxy.Caller, error) {
	if kept, ok := c.found.Get(name); ok && c.fresh(kept.(finding)) {
		return kept.(finding).caller, nil
	}
	for asked := time.Now(); ; {
		var result singleflight.Result
		select {
		case <-ctx.Done():
			return proxy.Caller{}, ctx.Err()
		case result = <-c.flights.DoChan(name, func() (any, error) { return c.refresh(ctx, name, read) }):
		}
		// A read that was already under way may have missed a change, so this may take a second one.
		f, err := result.Val.(finding), result.Err
		own := !f.began.Before(asked)
		switch {
		case err == nil && (c.fresh(f) || own && f.holds(time.Now())):
			return f.caller, nil
		case err != nil && (own || !errors.Is(err, proxy.ErrUnknown)):
			return proxy.Caller{}, err
		}
	}
}

func (c *cache) fresh(f finding) bool {
	now := time.Now()
	return now.Sub(f.began) < c.life && f.holds(now)
}

// refresh outlives the request that began it, since others wait for it.
func (c *cache) refresh(ctx context.Context, name string, read reader) (finding, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readTimeout)
	defer cancel()
	c.found.Remove(name)
	if err := c.reads.Of(name).Wait(ctx); err != nil {
		return finding{}, err
	}
	began := time.Now()
	f, err := read(ctx)
	if f.began = began; err == nil {
		c.found.Add(name, f)
	}
	return f, err
}
