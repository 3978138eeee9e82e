package task

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

// Large files stream between the object store and the runner beside Serve's loop, so that
// cancels and other work's output do not wait for them.

const transferTimeout = time.Hour

// The reasons of a transfer that cannot be done.
const (
	reasonNoObject    = "object_not_found"
	reasonObjectStore = "object_store"
)

// upload sends an object ahead of its file.write. Until it ends, the event is merely queued.
type upload struct {
	item  *item
	abort context.CancelFunc
}

// download fetches the content of a file.read whose outcome is at offset.
type download struct {
	offset uint64
	abort  context.CancelFunc
}

// transfer runs move in the background, and then ended on Serve's goroutine.
func (a *attachment) transfer(ctx context.Context, move func(context.Context) error, ended func(context.Context, error) error) (abort context.CancelFunc) {
	ctx, abort = context.WithTimeout(ctx, transferTimeout)
	a.transfers.Go(func() {
		defer abort()
		err := move(ctx)
		select {
		case a.transferred <- func(ctx context.Context) error { return ended(ctx, err) }:
		case <-a.closed:
		}
	})
	return abort
}

func (r *reader) startUpload(ctx context.Context, it *item, object events.Object) {
	if r.runner.upload != nil {
		// One that was cancelled is still winding down.
		return
	}
	var source sourceReader
	move := func(ctx context.Context) (err error) {
		if source.Reader, err = r.Store.OpenObject(ctx, r.address.Tenant, object); err != nil {
			return err
		}
		if err = r.runner.Upload(ctx, it.key, &source, object.Size, object.SHA256); err == nil {
			return nil
		}
		if source.failure() != nil {
			return source.failure()
		}
		return sandboxError{err}
	}
	ended := func(ctx context.Context, err error) error {
		r.runner.upload = nil
		failure, refused := errors.AsType[*wire.Failure](err)
		switch {
		case it.done || r.runner.ending != nil:
			return nil
		case err == nil:
			it.uploaded = true
			return nil
		case errors.Is(err, store.ErrNoObject):
			failure = &wire.Failure{Reason: reasonNoObject, Message: err.Error()}
		case !refused:
			return fmt.Errorf("upload an object: %w", err)
		}
		t, err := r.turn(ctx, it)
		if err != nil || t == nil {
			return err
		}
		if err := r.answer(ctx, t, failed(failure)); err != nil {
			return err
		}
		return r.save(ctx)
	}
	r.runner.upload = &upload{item: it, abort: r.runner.transfer(ctx, move, ended)}
}

func (r *reader) startDownload(ctx context.Context, j *job, record wire.OutboxItem) {
	result, key, limit := resultOf(j.entry.Type, record.Outcome), j.entry.Key, r.profile().MaxFileSize
	// The fence keeps a superseded task from replacing the object that a result names.
	name := fmt.Sprintf("%s/%s-%d", r.address.Session, key, r.task.Fence)
	move := func(ctx context.Context) error {
		content, err := r.runner.Download(ctx, key)
		if err != nil {
			return sandboxError{err}
		}
		defer content.Close()
		source := sourceReader{Reader: &cappedReader{Reader: content, limit: limit}}
		result.Object, err = r.Store.PutObject(ctx, r.address.Tenant, name, &source)
		if source.failure() != nil {
			return sandboxError{source.failure()}
		}
		return err
	}
	ended := func(ctx context.Context, err error) error {
		failure, refused := errors.AsType[*wire.Failure](err)
		switch {
		case err == nil:
		case j.entry.Cancel != "":
			result = cancelled(j.entry.Cancel)
		case refused:
			// The work has started, so it is too late for a rejection.
			result = failed(failure)
			result.Outcome = events.OutcomeFailed
		case store.Refused(err):
			result = failed(&wire.Failure{Reason: reasonObjectStore, Message: "the object store refused the file: " + err.Error()})
		default:
			return fmt.Errorf("download a file: %w", err)
		}
		if err := r.endJob(ctx, j, result); err != nil {
			return err
		}
		r.runner.acknowledge()
		return nil
	}
	j.download = &download{offset: record.Offset, abort: r.runner.transfer(ctx, move, ended)}
	if j.entry.Cancel != "" {
		j.download.abort()
	}
}
