// Package census knows which sessions and snapshots there are, so that a list reads only its page.
//
// It is made from the records and the catalog alone, and catches up with them before each answer.
// So there is no second write for a crash to come between, and nothing to restore or to migrate.
// A page is then read from the records themselves, which shows what has been deleted.
package census

import (
	"context"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/internal/index"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/vault"
)

const (
	// followEvery keeps small what a request has to catch up with.
	followEvery = 10 * time.Second
	// sweepEvery is how long a session that the reaper has forgotten may still be counted as closed.
	sweepEvery = 10 * time.Minute
)

// Census is safe for concurrent use.
type Census struct {
	store    *store.Store
	catalog  *vault.Catalog
	follower *store.Follower

	mu      sync.RWMutex
	tenants map[string]*tenant
}

type tenant struct {
	sessions  *index.Index[session]
	snapshots *index.Index[snapshot]
	// metering has the sessions whose usage is not all filed.
	metering map[string]bool
}

func newTenant() *tenant {
	return &tenant{index.New[session](), index.New[snapshot](), map[string]bool{}}
}

func (t *tenant) forget(name string) {
	t.sessions.Delete(name)
	delete(t.metering, name)
}

// New returns a census that has yet to read anything.
func New(streams *store.Store) *Census {
	c := &Census{store: streams, catalog: vault.NewCatalog(streams.Snapshots()), tenants: map[string]*tenant{}}
	c.follower = streams.Follow(c.restart, c.note)
	return c
}

// Run keeps up with the records until ctx ends.
func (c *Census) Run(ctx context.Context) {
	for failing, sweptAt := false, time.Now(); ; {
		err := c.follower.CatchUp(ctx)
		if now := time.Now(); err == nil && now.Sub(sweptAt) > sweepEvery {
			sweptAt, err = now, c.sweep(ctx, now)
		}
		if err != nil && !failing && ctx.Err() == nil {
			zerolog.Ctx(ctx).Warn().Err(err).Msg("cannot read the records; retrying")
		}
		if failing = err != nil; !await.Sleep(ctx, followEvery) {
			return
		}
	}
}

func (c *Census) restart() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.tenants)
}

func (c *Census) note(row store.Row) {
	if address, r, err := row.Record(); r != nil {
		c.noteSession(address, r, err != nil)
	} else if tenant, r, err := vault.RecordIn(row); tenant != "" {
		c.noteSnapshot(tenant, r, err != nil)
	}
}

// add changes a tenant's indexes, and makes them if need be.
func (c *Census) add(name string, change func(*tenant)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tenants[name] == nil {
		c.tenants[name] = newTenant()
	}
	change(c.tenants[name])
}

// remove changes a tenant's indexes, if it has any. A producer can name any tenant.
func (c *Census) remove(name string, change func(*tenant)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t := c.tenants[name]; t != nil {
		change(t)
	}
}

// look catches up, and then shows a tenant's indexes, if it has any.
func (c *Census) look(ctx context.Context, name string, at func(*tenant)) error {
	if err := c.follower.CatchUp(ctx); err != nil {
		return err
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	if t := c.tenants[name]; t != nil {
		at(t)
	}
	return nil
}

// unreadable is the group of what is in a newer format, or damaged. A list that gets to it says so.
const unreadable = "unreadable"

// mark makes a term that no label can be, and that a search finds as it is.
func mark(text string) string { return "\x00" + text }
