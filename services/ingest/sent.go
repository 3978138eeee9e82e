package ingest

import (
	"context"
	"fmt"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// checkSent fails with [api.CodeNotFound] only for work that is proved to be neither waiting nor remembered.
func (a *answerer) checkSent(ctx context.Context, address events.Address, work api.Work) error {
	// An event leaves its queue only after it has its entry, so the ledger comes last too.
	for _, look := range []func(context.Context, events.Address, api.Work) (bool, error){a.remembers, a.mayHaveQueued, a.remembers} {
		if found, err := look(ctx, address, work); found || err != nil {
			return err
		}
	}
	return &api.Error{
		Code:    api.CodeNotFound,
		Message: fmt.Sprintf("session %s has no event with the id %.200q from the source %.200q", address.Session, work.ID, work.Source),
	}
}

func (a *answerer) remembers(ctx context.Context, address events.Address, work api.Work) (bool, error) {
	entry, err := a.store.Entry(ctx, address, record.WorkKey(work.Source, work.ID))
	return err == nil && entry.Exists(), err
}

// mayHaveQueued also says yes if the queues are too long to search.
func (a *answerer) mayHaveQueued(ctx context.Context, address events.Address, work api.Work) (bool, error) {
	read, readBytes := 0, 0
	for _, control := range []bool{false, true} {
		log, err := a.store.Log(ctx, control)
		if err != nil {
			return false, err
		}
		msg, err := log.Next(ctx, address, 1)
		for ; msg != nil; msg, err = log.Next(ctx, address, msg.Sequence+1) {
			read, readBytes = read+1, readBytes+len(msg.Data)
			if e, err := events.Decode(msg.Header, msg.Data); err == nil && e.ID() == work.ID && e.Source() == work.Source ||
				read >= maxReplayed || readBytes >= maxReplayedBytes {
				return true, nil
			}
		}
		if err != nil {
			return false, err
		}
	}
	return false, nil
}
