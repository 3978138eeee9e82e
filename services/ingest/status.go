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
