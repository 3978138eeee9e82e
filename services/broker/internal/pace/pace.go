// Package pace bounds what one source may take of the broker. Each replica counts for itself.
package pace

import (
	"sync"

	"golang.org/x/time/rate"
	"k8s.io/utils/lru"
)

// maxSources bounds memory. The one that has been quiet longest is forgotten.
const maxSources = 50_000

// Rates is a token bucket for each source.
type Rates struct {
	perSecond rate.Limit
	burst     int

	mu      sync.Mutex
	buckets *lru.Cache
}

// NewRates returns buckets that hold burst tokens and fill at perSecond.
func NewRates(perSecond rate.Limit, burst int) *Rates {
	return &Rates{perSecond: perSecond, burst: burst, buckets: lru.New(maxSources)}
}

// Of returns a source's bucket.
func (r *Rates) Of(source string) *rate.Limiter {
	r.mu.Lock()
	defer r.mu.Unlock()
	bucket, ok := r.buckets.Get(source)
	if !ok {
		bucket = rate.NewLimiter(r.perSecond, r.burst)
		r.buckets.Add(source, bucket)
	}
	return bucket.(*rate.Limiter)
}
