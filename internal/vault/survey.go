package vault

import (
	"context"
	"strings"

	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/vault/keep"
)

// survey keeps a view of each tenant's catalog.
type survey struct {
	*Catalog
	filter  string
	through uint64
	views   map[string]*keep.View
	// visit is set only during the first reading.
	visit func(tenant string, r keep.Record)
}

// survey takes a tenant, or * for all.
func (c *Catalog) survey(tenant string) *survey {
	return &survey{Catalog: c, filter: key(tenant, ">"), views: map[string]*keep.View{}}
}

func (s *survey) view(tenant string) *keep.View {
	if s.views[tenant] == nil {
		if s.views[tenant] = keep.NewView(); s.visit == nil {
			s.views[tenant].Seal()
		}
	}
	return s.views[tenant]
}

// read is the first reading. It shows each record to visit, since the views keep little of most.
func (s *survey) read(ctx context.Context, visit func(tenant string, r keep.Record)) error {
	s.visit = visit
	err := s.readOn(ctx)
	s.visit = nil
	for _, view := range s.views {
		view.Seal()
	}
	return err
}

// readOn catches up with the catalog. It stops at a value that it cannot read, which might hold anything.
func (s *survey) readOn(ctx context.Context) error {
	for {
		row, err := s.table.Next(ctx, s.filter, s.through)
		if err != nil || row.Revision == 0 {
			return err
		}
		if err := s.note(row); err != nil {
			return err
		}
		s.through = row.Revision
	}
}

func (s *survey) note(row store.Row) (err error) {
	tokens := strings.Split(row.Key, ".")
	switch view := s.view(tokens[0]); tokens[2] {
	case kindRecord:
		r := keep.Record{Revision: row.Revision}
		r.ID = tokens[len(tokens)-1]
		if err = decode(row, &r); err != nil {
			break
		}
		if view.Note(r); s.visit != nil {
			s.visit(tokens[0], r)
		}
	case kindHold:
		h := keep.Hold{Revision: row.Revision}
		err = decode(row, &h)
		view.Holds[row.Key] = h
	case kindName, kindTaken, kindSleep:
		var l keep.Link
		err = decode(row, &l)
		view.NoteLink(l, row.Revision)
	case kindDamage:
		d := keep.Damage{Revision: row.Revision, Family: tokens[len(tokens)-2]}
		err = decode(row, &d)
		view.Damage[row.Key] = d
	case kindUsage:
		err = decode(row, &view.Usage)
	default:
		err = decode(row, new(any))
	}
	return err
}
