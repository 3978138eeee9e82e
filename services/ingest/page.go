package ingest

import (
	"context"
	"encoding/json"
	"slices"

	"golang.org/x/sync/errgroup"
)

const (
	// maxListed bounds the records read for one page, whether or not they match.
	maxListed = 1000
	// readsAtOnce divides a page's round trips.
	readsAtOnce = 25
	// maxPageBytes keeps a page well inside one NATS message.
	maxPageBytes = 512 << 10
)

// reader returns what a name stands for, and whether it is to be listed.
type reader[T any] func(ctx context.Context, name string) (item T, listed bool, err error)

// paginate reads the sorted names that follow after. A limit of zero is none, and next is empty on the last page.
func paginate[T any](ctx context.Context, names []string, after string, limit int, read reader[T]) (page []T, next string, err error) {
	first, found := slices.BinarySearch(names, after)
	if found {
		first++
	}
	var ahead []*T
	page, size := []T{}, 0
	for i := first; i < len(names); i, ahead = i+1, ahead[1:] {
		if i-first == maxListed || size > maxPageBytes || limit > 0 && len(page) == limit {
			return page, names[i-1], nil
		}
		if len(ahead) == 0 {
			if ahead, err = read.all(ctx, names[i:min(len(names), i+readsAtOnce)]); err != nil {
				return nil, "", err
			}
		}
		if item := ahead[0]; item != nil {
			encoded, _ := json.Marshal(item) // It was decoded from JSON.
			page, size = append(page, *item), size+len(encoded)
		}
	}
	return page, "", nil
}

// all reads side by side, and gives nil for what is not to be listed.
func (read reader[T]) all(ctx context.Context, names []string) ([]*T, error) {
	items := make([]*T, len(names))
	reads, ctx := errgroup.WithContext(ctx)
	for i, name := range names {
		reads.Go(func() error {
			item, listed, err := read(ctx, name)
			if listed {
				items[i] = &item
			}
			return err
		})
	}
	return items, reads.Wait()
}
