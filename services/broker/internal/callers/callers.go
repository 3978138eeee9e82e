// Package callers tells the proxy which session a request comes from.
package callers

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/identity"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/services/broker/internal/pods"
	"github.com/lullwake/lullwake/services/broker/internal/proxy"
)

// Config is what callers are known by.
type Config struct {
	Store *store.Store
	// Connected reports whether the store is worth asking.
	Connected func() bool
	Catalog   *catalog.Catalog
	Keys      identity.Keys
	// OnCluster refuses the keys of profiles that have identity on.
	OnCluster bool
	// Pods is nil if nobody is known by address.
	Pods *pods.Pods
	// Cache is how long an answer may be used.
	Cache time.Duration
}

// Callers is a [proxy.Callers].
type Callers struct {
	config Config
	cache  *cache
}

// New returns callers with an empty cache.
func New(c Config) *Callers { return &Callers{config: c, cache: newCache(c.Cache)} }

var errDisconnected = errors.New("the connection to NATS is down")

func unknown(format string, args ...any) error {
	return fmt.Errorf("%w: %s", proxy.ErrUnknown, fmt.Sprintf(format, args...))
}

// Identify implements [proxy.Callers].
func (c *Callers) Identify(ctx context.Context, from netip.Addr, key string) (proxy.Caller, error) {
	if key != "" {
		return c.byKey(ctx, key)
	}
	if c.config.Pods == nil {
		return proxy.Caller{}, unknown("the request has no key")
	}
	from = from.Unmap()
	return c.cache.get(ctx, from.String(), func(ctx context.Context) (finding, error) { return c.readIdentity(ctx, from) })
}

func (c *Callers) readIdentity(ctx context.Context, ip netip.Addr) (finding, error) {
	if !c.config.Connected() {
		return finding{}, errDisconnected
	}
	binding, ident, err := c.config.Store.Holder(ctx, ip)
	if err != nil {
		return finding{}, err
	}
	known := ident != nil && ident.IP == ip && ident.Live(time.Now())
	watched := known && c.config.Pods.Shows(ident)
	if known && !watched {
		// The pod has died, or the watch has yet to show it.
		if known, err = c.config.Pods.Confirm(ctx, binding.Address, ident, ip); err != nil {
			return finding{}, err
		}
	}
	if !known {
		return finding{}, unknown("%s has no live identity, and the request has no key", ip)
	}
	return finding{
		caller: proxy.Caller{Address: binding.Address, Profile: ident.Profile, Grant: ident.ID},
		holds:  func(now time.Time) bool { return ident.Live(now) && (!watched || c.config.Pods.Shows(ident)) },
	}, nil
}

func (c *Callers) byKey(ctx context.Context, key string) (proxy.Caller, error) {
	holder, err := c.config.Keys.Verify(key, time.Now())
	if err != nil {
		return proxy.Caller{}, unknown("%v", err)
	}
	grant := fmt.Sprintf("%s@%d", holder.Address, holder.OpenedAt.UnixMilli())
	caller, err := c.cache.get(ctx, grant, func(ctx context.Context) (finding, error) { return c.readRecord(ctx, holder, grant) })
	if err != nil || !c.config.OnCluster {
		return caller, err
	}
	// A profile that is gone is the proxy's to refuse.
	if profile, err := c.config.Catalog.Resolve(caller.Tenant, caller.Profile); err == nil && profile.Identity {
		return proxy.Caller{}, unknown("the session's profile has identity on, so keys are not accepted")
	}
	return caller, nil
}

func (c *Callers) readRecord(ctx context.Context, holder identity.Holder, grant string) (finding, error) {
	if !c.config.Connected() {
		return finding{}, errDisconnected
	}
	record, err := c.config.Store.Record(ctx, holder.Address)
	if err != nil {
		return finding{}, err
	}
	if !record.Open || record.OpenedAt.UnixMilli() != holder.OpenedAt.UnixMilli() {
		return finding{}, unknown("the key's session has been closed")
	}
	if record.Change.State.Sleeps() {
		// None of its own processes is left to call.
		return finding{}, unknown("the key's session is asleep")
	}
	return finding{
		caller: proxy.Caller{Address: holder.Address, Profile: record.Profile, Grant: grant},
		holds:  func(time.Time) bool { return true },
	}, nil
}
