package envd

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

// A gateway that is killed cancels nothing. So each streamed watch has a row, TENANT.leases.SESSION.ID,
// that its gateway keeps writing, and any gateway cancels one whose row is the same at two sweeps.

const (
	leasesTable = ".leases."
	renewEvery  = 20 * time.Second
	sweepEvery  = 2 * time.Minute
)

// holdLease keeps a watch's row fresh until release deletes it.
func holdLease(ctx context.Context, table store.Table, address events.Address, source, id string) (release func()) {
	key := address.Tenant + leasesTable + address.Session + "." + id
	// What fails is made good by the next renewal, or by a sweep.
	withRow := func(do func(context.Context, store.Row) error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), renewEvery)
		defer cancel()
		if last, err := table.Last(ctx, key); err == nil {
			_ = do(ctx, store.Row{Key: key, Revision: last.Revision, Data: []byte(source)})
		}
	}
	held, stop := context.WithCancel(context.WithoutCancel(ctx))
	released := make(chan struct{})
	go func() {
		defer close(released)
		for again := true; again; again = await.Sleep(held, renewEvery) {
			withRow(func(ctx context.Context, row store.Row) error {
				_, err := table.Put(ctx, row)
				return err
			})
		}
		withRow(func(ctx context.Context, row store.Row) error {
			if row.Revision == 0 {
				return nil
			}
			return table.Delete(ctx, row)
		})
	}()
	return func() { stop(); <-released }
}

// Sweep cancels the watches whose gateways have gone, until ctx ends.
func (s *Server) Sweep(ctx context.Context) {
	for seen := map[string]uint64(nil); await.Sleep(ctx, sweepEvery); {
		var err error
		if seen, err = sweepLeases(ctx, s.Store.Leases(), seen, s.cancelWatch); err != nil && ctx.Err() == nil {
			zerolog.Ctx(ctx).Warn().Err(err).Msg("cannot sweep the watches of E2B's API; retrying later")
		}
	}
}

// sweepLeases returns each row's revision, which is before at the next sweep.
func sweepLeases(
	ctx context.Context, table store.Table, before map[string]uint64, cancel func(ctx context.Context, address events.Address, source, id string) error,
) (map[string]uint64, error) {
	keys, failures := table.Keys(ctx, "*"+leasesTable+"*.*")
	seen := map[string]uint64{}
	for _, key := range keys {
		row, err := table.Last(ctx, key)
		if seen[key] = row.Revision; row.Revision != 0 && row.Revision == before[key] {
			parts := strings.Split(key, ".")
			if err = cancel(ctx, events.Address{Tenant: parts[0], Session: parts[2]}, string(row.Data), parts[3]); err == nil {
				err = table.Delete(ctx, row)
			}
		}
		failures = errors.Join(failures, err)
	}
	return seen, failures
}

func (s *Server) cancelWatch(ctx context.Context, address events.Address, source, id string) error {
	if !s.Catalog.HasTenant(address.Tenant) {
		return nil
	}
	tenant, err := s.ClientOf(address.Tenant)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, checkPatience)
	defer cancel()
	session := tenant.Session(address.Session)
	// Even a cancel would leave a trace of a session that has been purged.
	status, err := session.Status(ctx)
	if errors.Is(err, client.ErrNotFound) || err == nil && status.State.Ends() {
		return nil
	} else if err == nil {
		_, err = session.Pinned(status.OpenedAt).Do(ctx, &events.Cancel{Source: source, ID: id})
	}
	return err
}
