package vault

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/vault/keep"
	"github.com/lullwake/lullwake/pkg/events"
)

// Table is where the catalog is kept. [store.Table] says what each method does.
type Table interface {
	Last(ctx context.Context, filter string) (store.Row, error)
	Next(ctx context.Context, filter string, after uint64) (store.Row, error)
	Keys(ctx context.Context, filter string) ([]string, error)
	Put(ctx context.Context, row store.Row) (revision uint64, err error)
	Delete(ctx context.Context, row store.Row) error
}

// A key is a tenant, the word snapshots, a kind, and what follows here.
const (
	kindRecord = "id"     // id
	kindName   = "name"   // session, a name's hash
	kindTaken  = "taken"  // session, id
	kindSleep  = "sleep"  // session, id
	kindHold   = "hold"   // id, and a session or else a reader's token
	kindDamage = "damage" // family, pack
	kindUsage  = "usage"
)

func key(tenant string, tokens ...string) string {
	return tenant + ".snapshots." + strings.Join(tokens, ".")
}

// nameToken is needed because a name may have dots.
func nameToken(name string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(name))) }

func nameKey(tenant, session, name string) string {
	return key(tenant, kindName, session, nameToken(name))
}

// listKey puts a snapshot among its session's.
func listKey(tenant string, e Entry) string {
	if e.Sleep {
		return key(tenant, kindSleep, e.Session, e.ID)
	}
	return key(tenant, kindTaken, e.Session, e.ID)
}

func pinKey(address events.Address, id string) string {
	return key(address.Tenant, kindHold, id, address.Session)
}

// envelope is a stored value.
type envelope[T any] struct {
	Format int `json:"format"`
	Value  T   `json:"value"`
}

// decode fills v. It takes a row that no release wrote for none, so that the bucket can make up for it.
func decode(row store.Row, v any) error {
	var stored envelope[json.RawMessage]
	switch _ = json.Unmarshal(row.Data, &stored); {
	case stored.Format < 1:
		return nil
	case stored.Format > keep.Format:
		return newerFormat(row.Key, stored.Format)
	}
	if err := json.Unmarshal(stored.Value, v); err != nil {
		return fmt.Errorf("%s: %w", row.Key, err)
	}
	return nil
}

// RecordIn decodes a row of the table, if it holds the record of a snapshot. Otherwise tenant is empty.
func RecordIn(row store.Row) (tenant string, r keep.Record, err error) {
	tenant, _, _ = strings.Cut(row.Key, ".")
	id, holdsOne := strings.CutPrefix(row.Key, key(tenant, kindRecord, ""))
	if !holdsOne {
		return "", r, nil
	}
	err = decode(row, &r)
	r.ID, r.Revision = id, row.Revision
	return tenant, r, err
}

func newerFormat(what string, format int) error {
	return fmt.Errorf("%s has format %d, and this release reads up to %d: %w", what, format, keep.Format, store.ErrNewerFormat)
}

func (c *Catalog) load(ctx context.Context, key string, v any, revision *uint64) error {
	row, err := c.table.Last(ctx, key)
	if *revision = row.Revision; err != nil {
		return err
	}
	return decode(row, v)
}

// save writes by compare-and-set, and advances the revision.
func (c *Catalog) save(ctx context.Context, key string, v any, revision *uint64) error {
	data, err := events.Marshal(envelope[any]{keep.Format, v})
	if err != nil {
		return err
	}
	next, err := c.table.Put(ctx, store.Row{Key: key, Revision: *revision, Data: data})
	if err == nil {
		*revision = next
	}
	return err
}

func (c *Catalog) drop(ctx context.Context, key string, revision uint64) error {
	if revision == 0 {
		return nil
	}
	return c.table.Delete(ctx, store.Row{Key: key, Revision: revision})
}

// record takes any text for an id, and keeps it out of a key unless it is one.
func (c *Catalog) record(ctx context.Context, tenant, id string) (r keep.Record, err error) {
	if events.IsSnapshotID(id) {
		err = c.load(ctx, key(tenant, kindRecord, id), &r, &r.Revision)
	}
	return r, err
}

func (c *Catalog) saveRecord(ctx context.Context, tenant string, r *keep.Record) error {
	return c.save(ctx, key(tenant, kindRecord, r.ID), r, &r.Revision)
}

// edit saves a record if change says so, and starts again after a conflict.
func (c *Catalog) edit(ctx context.Context, tenant, id string, change func(*keep.Record) bool) (r keep.Record, err error) {
	err = uncontested(func() error {
		if r, err = c.record(ctx, tenant, id); err != nil || !change(&r) {
			return err
		}
		return c.saveRecord(ctx, tenant, &r)
	})
	return r, err
}

// uncontested repeats try after a conflict, each of which is another writer's progress.
func uncontested(try func() error) error {
	for {
		if err := try(); !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}

// follow returns the record that a link leads to.
func (c *Catalog) follow(ctx context.Context, tenant string, row store.Row) (keep.Record, error) {
	var link keep.Link
	if err := decode(row, &link); err != nil {
		return keep.Record{}, err
	}
	return c.record(ctx, tenant, link.Snapshot)
}

// linked visits the records of the links that match, oldest first, until visit returns false.
func (c *Catalog) linked(ctx context.Context, tenant, filter string, visit func(keep.Record) bool) error {
	for after := uint64(0); ; {
		row, err := c.table.Next(ctx, filter, after)
		if err != nil || row.Revision == 0 {
			return err
		}
		r, err := c.follow(ctx, tenant, row)
		if after = row.Revision; err != nil || !visit(r) {
			return err
		}
	}
}
