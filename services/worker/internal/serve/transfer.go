package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"sync/atomic"
	"time"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/internal/blob"
	"github.com/lullwake/lullwake/internal/checksum"
	"github.com/lullwake/lullwake/internal/hold"
	"github.com/lullwake/lullwake/internal/session/inbox"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

// Large files stream between the object store and the runner.

const transferTimeout = time.Hour

// upload sends an object ahead of its event's work.
func (s *server) upload(ctx context.Context, upload inbox.Upload) {
	ahead := s.claimHeadStart(upload)
	move := func(ctx context.Context) (err error) {
		if ahead.finish(ctx) {
			return nil
		}
		sum := upload.Object.Checksum()
		if s.runner.Outdated() && upload.Object.SHA256 == "" {
			if sum, err = s.sha256Of(ctx, upload.Object); err != nil {
				return err
			}
		}
		source := source{limit: math.MaxInt64}
		if source.Reader, err = s.hold.Store.OpenObject(ctx, s.hold.Address.Tenant, upload.Object); err != nil {
			return err
		}
		if err = s.runner.Upload(ctx, upload.Key, &source, upload.Object.Size, sum); err == nil {
			return nil
		}
		return cmp.Or(source.failure(), hold.OfSandbox(err))
	}
	s.beside.run(ctx, upload.Key, move, func(err error) error {
		var result *events.Result
		switch failure, refused := errors.AsType[*wire.Failure](err); {
		case err == nil || errors.Is(err, errAborted):
		case errors.Is(err, store.ErrNoObject):
			result = &events.Result{Outcome: events.OutcomeFailed, Reason: "object_not_found", Message: err.Error()}
		case refused:
			result = new(failed(failure))
		default:
			return fmt.Errorf("upload an object: %w", err)
		}
		s.inbox.Uploaded(result)
		return nil
	})
}

// sha256Of checks an object's XXH64, and returns the only sum that the previous release's runner knows.
func (s *server) sha256Of(ctx context.Context, object events.Object) (string, error) {
	given, wanted := checksum.XXH64(), checksum.SHA256()
	content, err := s.hold.Store.OpenObject(ctx, s.hold.Address.Tenant, object)
	if err == nil {
		_, err = io.Copy(io.MultiWriter(given, wanted), content)
	}
	if err == nil && given.Hex() != object.XXH64 {
		err = wire.Failf("checksum_mismatch", "the content's checksum is %s, not %s", given.Hex(), object.XXH64)
	}
	return wanted.Hex(), err
}

// download fetches the content that belongs in the result of a file.read.
func (s *server) download(ctx context.Context, entry *record.Entry, result events.Result) {
	key, limit := entry.Key, s.hold.Resolve().MaxFileSize
	reading := blob.Reading{Work: api.Work{Source: entry.Cause.Source, ID: entry.Cause.ID}, Size: *result.Size, Mode: *result.Mode, Modified: result.Modified}
	move := func(ctx context.Context) (err error) {
		result.Object, err = s.fetch(ctx, key, limit, func(w *blob.Writer) { w.Offer(ctx, s.hold.Address, reading) })
		return err
	}
	s.beside.run(ctx, key, move, func(err error) error {
		switch failure, refused := errors.AsType[*wire.Failure](err); {
		case err == nil:
		case entry.Cancel != "":
			result = events.Result{Outcome: events.OutcomeCancelled}
		case refused:
			// The work has started, so it is too late for a rejection.
			result = events.Result{Outcome: events.OutcomeFailed, Reason: failure.Reason, Message: failure.Message}
		case store.Refused(err):
			result = events.Result{Outcome: events.OutcomeFailed, Reason: "object_store", Message: "the object store refused the file: " + err.Error()}
		default:
			return fmt.Errorf("download a file: %w", err)
		}
		s.inbox.Ended(time.Now(), key, result)
		return nil
	})
}

// fetch stores the content that an outcome has promised.
func (s *server) fetch(ctx context.Context, key string, limit int64, begin ...func(*blob.Writer)) (*events.Object, error) {
	content, err := s.runner.Download(ctx, key)
	if err != nil {
		return nil, hold.OfSandbox(err)
	}
	defer content.Close()
	// The fence keeps a superseded task from replacing the object that a result names.
	name := fmt.Sprintf("%s/%s-%d", s.hold.Address.Session, key, s.hold.Task.Fence)
	source := source{Reader: content, limit: limit}
	object, err := s.hold.Store.PutObject(ctx, s.hold.Address.Tenant, name, &source, begin...)
	return object, cmp.Or(hold.OfSandbox(source.failure()), err)
}

// source is one end of a copy. It remembers why it failed, to tell that from a failure of the other,
// and fails past a limit, which a sandbox is not trusted to keep.
type source struct {
	io.Reader
	limit, read int64
	err         atomic.Pointer[error]
}

func (s *source) Read(p []byte) (int, error) {
	n, err := s.Reader.Read(p)
	if s.read += int64(n); s.read > s.limit {
		n, err = 0, wire.Failf("too_large", "the content is over the limit of %d bytes", s.limit)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		s.err.Store(&err)
	}
	return n, err
}

func (s *source) failure() error { return *cmp.Or(s.err.Load(), new(error)) }
