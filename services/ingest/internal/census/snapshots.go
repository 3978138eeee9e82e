package census

import (
	"context"
	"time"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/internal/index"
	"github.com/lullwake/lullwake/internal/vault"
	"github.com/lullwake/lullwake/internal/vault/keep"
	"github.com/lullwake/lullwake/pkg/events"
)

// snapshot is the revision of one's record.
type snapshot uint64

func (c *Census) noteSnapshot(name string, r keep.Record, failed bool) {
	if !failed && !r.Visible(time.Now()) {
		c.remove(name, func(t *tenant) { t.snapshots.Delete(r.ID) })
		return
	}
	row := index.Row[snapshot]{Place: index.Place{Name: r.ID}, Value: snapshot(r.Revision)}
	c.add(name, func(t *tenant) { t.snapshots.Put(row, append(api.Pairs(r.Labels), mark(r.Session))...) })
}

// Snapshots returns a page of a tenant's.
func (c *Census) Snapshots(ctx context.Context, name string, request api.SnapshotListRequest) (page api.SnapshotPage, err error) {
	query := index.Query{Terms: api.Pairs(request.Labels), After: index.Place{Name: request.After}}
	if request.Session != "" {
		query.Terms = append(query.Terms, mark(request.Session))
	}
	var rows []index.Row[snapshot]
	var more bool
	if err := c.look(ctx, name, func(t *tenant) { rows, more = take(t.snapshots.Find(query), request.Limit) }); err != nil {
		return page, err
	}
	var next index.Place
	page.Snapshots, next, err = paginate(ctx, rows, more, func(ctx context.Context, row index.Row[snapshot]) (events.Snapshot, bool, error) {
		entry, err := c.catalog.Find(ctx, events.Address{Tenant: name}, row.Name, false)
		if !vault.IsNotFound(err) {
			return entry.Snapshot, request.Matches(entry.Snapshot), err
		}
		// It has expired, which no write tells of until it is collected.
		c.remove(name, func(t *tenant) {
			if t.snapshots.Get(row.Name) == row.Value {
				t.snapshots.Delete(row.Name)
			}
		})
		return entry.Snapshot, false, nil
	})
	page.Next = next.Name
	return page, err
}
