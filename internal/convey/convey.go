// Package convey moves a workspace between its runner and the vault.
//
// An error for which [Failure] is not nil is the snapshot's, and the workspace is as it was. After
// any other the transfer was cut, and can be made again.
package convey

import (
	"context"
	"errors"

	"github.com/lullwake/lullwake/internal/bucket"
	"github.com/lullwake/lullwake/internal/hold"
	"github.com/lullwake/lullwake/internal/snapshot"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/vault"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

// Route joins a runner to the vault.
type Route struct {
	Vault  *vault.Vault
	Runner *wire.Client
	// Progress, if set, hears how far a transfer is. It must not block.
	Progress func(events.Transfer)
}

// Draft returns a snapshot of the session as its record now is. Its env is only what was set for the
// session, and so never has its egress key.
func Draft(h *hold.Hold, id string) vault.Draft {
	return vault.Draft{Address: h.Address, ID: id, Base: h.Base, Profile: h.Profile, Env: h.Env, Fence: h.Task.Fence}
}

// Failure returns what the user is to hear of an error, or nil if it is not the snapshot's.
func Failure(err error) *wire.Failure {
	failure, _ := errors.AsType[*wire.Failure](err)
	return failure
}

// OfVault makes an error of the vault's the snapshot's, unless it comes of NATS and will pass.
func OfVault(ctx context.Context, err error) error {
	if _, ofBucket := errors.AsType[*bucket.Error](err); err == nil || ctx.Err() != nil || !ofBucket && store.Passing(err) {
		return err
	}
	return wire.StoreFailure(err)
}

// Take succeeds if and only if the draft is committed, now or by an earlier try. key is that of the
// runner's work, if it is any.
func (r Route) Take(ctx context.Context, key string, draft vault.Draft, how wire.Capture) (vault.Entry, error) {
	var called error
	entry, err := r.Vault.Take(ctx, draft, func(ctx context.Context, sink snapshot.Sink) error {
		_, called = r.Runner.Capture(ctx, key, how, sink, r.reporter(events.Transfer{}))
		return called
	})
	switch {
	case err == nil:
		return entry, nil
	case called != nil && Failure(called) == nil && Failure(err) == nil:
		return entry, hold.OfSandbox(called)
	}
	return entry, wire.StoreFailure(err)
}

// Restore makes the workspace that of a snapshot, whole or not at all. key is as for [Route.Take].
func (r Route) Restore(ctx context.Context, key string, address events.Address, id string) error {
	reader, err := r.Vault.Open(ctx, address, id)
	switch err = OfVault(ctx, err); {
	case err == nil:
		defer reader.Close()
		err = r.Runner.Restore(ctx, key, wire.Restore{Root: reader.Root}, reader, r.reporter(events.Transfer{Restoring: true, Total: reader.Size}))
	case key == "" || Failure(err) == nil:
		return err
	default:
		// Only the runner can end its work.
		err = r.Runner.Restore(ctx, key, wire.Restore{}, unopened{err}, nil)
	}
	if Failure(err) != nil {
		return err
	}
	return hold.OfSandbox(err)
}

func (r Route) reporter(transfer events.Transfer) func(snapshot.Progress) {
	if r.Progress == nil {
		return nil
	}
	return func(p snapshot.Progress) {
		transfer.Bytes = p.Size
		r.Progress(transfer)
	}
}

// unopened is the source of a snapshot that could not be opened.
type unopened struct{ err error }

func (u unopened) Fetch(context.Context, []snapshot.ID, func([]byte) error) error { return u.err }
