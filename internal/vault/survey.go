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
}

// survey takes a tenant, or * for all.
func (c *Catalog) survey(tenant string) *survey {
	return &survey{Catalog: c, filter: key(tenant, ">"), views: map[string]*keep.View{}}
}

func (s *survey) view(tenant string) *keep.View {
	if s.views[tenant] == nil {
		s.views[tenant] = keep.NewView()
	}
	return s.views[tenant]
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
		if err = decode(row, &r); err == nil {
			view.Note(r)
		}
	case kindHold:
		h := keep.Hold{Revision: row.Revision}
		err = decode(row, &h)
		view.Holds[row.Key] = h
	case kindName, kindTaken, kindSleep:
		l := keep.Link{Revision: row.Revision}
		err = decode(row, &l)
		view.Links[row.Key] = l
	case kindUsage:
		err = decode(row, &view.Usage)
	default:
		err = decode(row, new(any))
	}
	return err
}
