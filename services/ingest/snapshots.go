package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/internal/vault"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

// snapshots answers from the catalog alone, so ingest needs no key to the snapshot store.
func (a *answerer) snapshots(ctx context.Context, tenant, operation string, msg *nats.Msg) (any, error) {
	body := msg.Data
	switch operation {
	case api.OpSnapshotList:
		var request api.SnapshotListRequest
		if err := cmp.Or(decode(body, &request), checkScope(tenant, request.Session)); err != nil {
			return nil, badRequest(err)
		}
		return a.census.Snapshots(ctx, tenant, request)
	case api.OpSnapshotDescribe:
		return onSnapshot(ctx, tenant, body, a.catalog.Find)
	case api.OpSnapshotDelete:
		return onSnapshot(ctx, tenant, body, a.deleteFor(msg))
	}
	return nil, badRequest(fmt.Errorf("unknown request %.40q: use %s, %s or %s", operation, api.OpSnapshotList, api.OpSnapshotDescribe, api.OpSnapshotDelete))
}

// checkScope allows for no session.
func checkScope(tenant, session string) error {
	return events.Address{Tenant: tenant, Session: cmp.Or(session, "_")}.Validate()
}

func onSnapshot(ctx context.Context, tenant string, body []byte, act func(context.Context, events.Address, string, bool) (vault.Entry, error)) (any, error) {
	var request api.SnapshotRequest
	if err := cmp.Or(decode(body, &request), checkScope(tenant, request.Session), events.CheckSnapshotRef(request.Snapshot)); err != nil {
		return nil, badRequest(err)
	}
	entry, err := act(ctx, events.Address{Tenant: tenant, Session: request.Session}, request.Snapshot, request.Confined)
	switch failure, _ := errors.AsType[*wire.Failure](err); {
	case vault.IsNotFound(err):
		err = &api.Error{Code: api.CodeNotFound, Message: failure.Message}
	case vault.IsConflict(err):
		err = &api.Error{Code: api.CodeConflict, Message: failure.Message}
	}
	return entry.Snapshot, err
}
