package ingest

import (
	"context"
	"fmt"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/pkg/events"
)

func (a *answerer) status(ctx context.Context, address events.Address) (events.Status, error) {
	record, err := a.store.Record(ctx, address)
	if err != nil {
		return events.Status{}, err
	}
	status, exists := record.Status(address)
	if !exists {
		return status, noSession(address)
	}
	return status, nil
}

func noSession(address events.Address) error {
	return &api.Error{Code: api.CodeNotFound, Message: fmt.Sprintf("tenant %s has no session %s", address.Tenant, address.Session)}
}

func (a *answerer) list(ctx context.Context, tenant string, request api.ListRequest) (page api.ListPage, err error) {
	names, err := a.store.Sessions(ctx, tenant)
	if err != nil {
		return page, err
	}
	page.Sessions, page.Next, err = paginate(ctx, names, request.After, request.Limit, func(ctx context.Context, name string) (events.Status, bool, error) {
		address := events.Address{Tenant: tenant, Session: name}
		record, err := a.store.Record(ctx, address)
		if err != nil {
			return events.Status{}, false, err
		}
		// One that was never opened has no state.
		status, _ := record.Status(address)
		return status, status.State != "" && request.Matches(status), nil
	})
	return page, err
}
