package census

import (
	"context"
	"encoding/json"
	"iter"

	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/internal/index"
)

const (
	// maxListed bounds the records read for one page.
	maxListed = 1000
	// readsAtOnce divides a page's round trips.
	readsAtOnce = 25
)

// take returns the rows for a page, and whether others follow. A limit of zero is none.
func take[V any](found iter.Seq[index.Row[V]], limit int) (rows []index.Row[V], more bool) {
	for row := range found {
		if len(rows) == maxListed || limit > 0 && len(rows) == limit {
			return rows, true
		}
		rows = append(rows, row)
	}
	return rows, false
}

// reader returns what a row stands for now, and whether it is still to be listed.
type reader[V, T any] func(ctx context.Context, row index.Row[V]) (item T, listed bool, err error)

// paginate reads as many of the rows as fit a page. next is the zero place on the last page.
func paginate[V, T any](ctx context.Context, rows []index.Row[V], more bool, read reader[V, T]) (page []T, next index.Place, err error) {
	var ahead []*T
	page, size := []T{}, 0
	for i := 0; i < len(rows); i, ahead = i+1, ahead[1:] {
		if size > api.MaxPageBytes {
			return page, rows[i-1].Place, nil
		}
		if len(ahead) == 0 {
			if ahead, err = read.all(ctx, rows[i:min(len(rows), i+readsAtOnce)]); err != nil {
				return nil, next, err
			}
		}
		if item := ahead[0]; item != nil {
			encoded, _ := json.Marshal(item) // It was decoded from JSON.
			page, size = append(page, *item), size+len(encoded)
		}
	}
	if more {
		next = rows[len(rows)-1].Place
	}
	return page, next, nil
}

// all reads side by side, and gives nil for what is not to be listed.
func (read reader[V, T]) all(ctx context.Context, rows []index.Row[V]) ([]*T, error) {
	items := make([]*T, len(rows))
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(readsAtOnce)
	for i, row := range rows {
		reads.Go(func() error {
			item, listed, err := read(ctx, row)
			if listed {
				items[i] = &item
			}
			return err
		})
	}
	return items, reads.Wait()
}
