package serve

import (
	"context"
	"time"

	"github.com/lullwake/lullwake/internal/convey"
	"github.com/lullwake/lullwake/internal/session/inbox"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/vault"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

// This file has what is done with snapshots that takes no runner.

// refusalOf tells the catalog's no from its failure to answer.
func refusalOf(err error) (*events.Refusal, error) {
	if failure := convey.Failure(err); failure != nil {
		return &events.Refusal{Reason: failure.Reason, Message: failure.Message}, nil
	}
	return nil, err
}

func (r *Reader) findSnapshot(ctx context.Context, question *inbox.FindSnapshot) error {
	entry, err := r.config.Vault.Find(ctx, r.hold.Address, question.Ref, question.Confined)
	if err == nil {
		question.Found = &inbox.Snapshot{Snapshot: entry.Snapshot, Env: entry.Env}
	}
	question.Refusal, err = refusalOf(err)
	return err
}

func (r *Reader) copySnapshot(ctx context.Context, question *inbox.CopySnapshot) error {
	draft := r.draft(question.Work)
	draft.Base = question.From
	entry, err := r.config.Vault.Copy(ctx, draft)
	if failure := convey.Failure(convey.OfVault(ctx, err)); failure != nil {
		question.Result, question.Damaged = failed(failure), failure.Reason == wire.ReasonSnapshotCorrupt
		return nil
	}
	question.Result = inbox.Taken(entry.Snapshot)
	return err
}

func (r *Reader) draft(work record.SnapshotWork) vault.Draft {
	draft := convey.Draft(r.hold, work.ID)
	if draft.Name, draft.Labels = work.Create.Name, work.Create.Labels; work.Create.TTL != nil {
		draft.TTL = time.Duration(*work.Create.TTL)
	}
	return draft
}
