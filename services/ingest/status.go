package ingest

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/pkg/events"
)

const (
	// maxListed bounds the records read for one page, whether or not they match.
	maxListed = 1000
	// readsAtOnce divides a page's round trips.
	readsAtOnce = 25
	// maxPageBytes keeps a page well inside one NATS message.
	maxPageBytes = 512 << 10
)

func (a *answerer) status(ctx context.Context, address events.Address) (events.Status, error) {
	record, err := a.store.Record(ctx, address)
	if err != nil {
		return events.Status{}, err
	}
	status, exists := record.Status(address)
	if !exists {
		return status, &api.Error{Code: api.CodeNotFound, Message: fmt.Sprintf("tenant %s has no session %s", address.Tenant, address.Session)}
	}
	return status, nil
}

func (a *answerer) list(ctx context.Context, tenant string, request api.ListRequest) (api.ListPage, error) {
	page := api.ListPage{Sessions: []events.Status{}}
	names, err := a.store.Sessions(ctx, tenant)
	if err != nil {
		return page, err
	}
	first, found := slices.BinarySearch(names, request.After)
	if found {
		first++
	}
	var read []events.Status
	size := 0
	for i := first; i < len(names); i, read = i+1, read[1:] {
		if i-first == maxListed || size > maxPageBytes || request.Limit > 0 && len(page.Sessions) == request.Limit {
			page.Next = names[i-1]
			break
		}
		if len(read) == 0 {
			if read, err = a.statuses(ctx, tenant, names[i:min(len(names), i+readsAtOnce)]); err != nil {
				return page, err
			}
		}
		if status := read[0]; status.State != "" && request.Matches(status) {
			page.Sessions = append(page.Sessions, status)
			encoded, _ := json.Marshal(status) // a Status always encodes
			size += len(encoded)
		}
	}
	return page, nil
}

// statuses reads sessions side by side. One that was never opened has no state.
func (a *answerer) statuses(ctx context.Context, tenant string, names []string) ([]events.Status, error) {
	statuses := make([]events.Status, len(names))
	reads, ctx := errgroup.WithContext(ctx)
	for i, name := range names {
		reads.Go(func() error {
			address := events.Address{Tenant: tenant, Session: name}
			record, err := a.store.Record(ctx, address)
			if err == nil {
				statuses[i], _ = record.Status(address)
			}
			return err
		})
	}
	return statuses, reads.Wait()
}
