package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lullwake/lullwake/pkg/events"
)

const (
	chunkSize = 128 << 10
	// paceEvery is how far a put may run ahead of the stream. The client library would run half
	// a gigabyte ahead, all of it held in the server's memory.
	paceEvery = 8 << 20
)

// ErrNoObject means that an object is not in its store, or not whole.
var ErrNoObject = errors.New("no such object")

var errObjectsFull = errors.New("the tenant's share of storage for files is full")

// objects opens the tenant's object store, and makes it again if someone has deleted it.
func (s *Store) objects(ctx context.Context, tenant string) (jetstream.ObjectStore, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	objects, err := s.js.ObjectStore(ctx, events.ObjectBucket(tenant))
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		if err = s.EnsureObjects(ctx, tenant); err == nil {
			return s.js.ObjectStore(ctx, events.ObjectBucket(tenant))
		}
	}
	return objects, err
}

// undated hides a context's deadline, but still ends with it. The library then gives each request
// of a long call its own timeout.
type undated struct{ context.Context }

func (undated) Deadline() (time.Time, bool) { return time.Time{}, false }

// PutObject stores what content yields.
func (s *Store) PutObject(ctx context.Context, tenant, name string, content io.Reader) (*events.Object, error) {
	objects, err := s.objects(ctx, tenant)
	if err != nil {
		return nil, err
	}
	hash := sha256.New()
	paced := &pacedReader{
		content: io.TeeReader(content, hash),
		stored:  func() (uint64, bool, error) { return s.objectStoreEnd(ctx, tenant) },
		done:    ctx.Done(),
	}
	info, err := objects.Put(undated{ctx}, jetstream.ObjectMeta{Name: name, Opts: &jetstream.ObjectMetaOptions{ChunkSize: chunkSize}}, paced)
	if err != nil {
		return nil, err
	}
	return &events.Object{Name: name, Size: int64(info.Size), SHA256: hex.EncodeToString(hash.Sum(nil))}, nil
}

func objectStream(tenant string) string { return "OBJ_" + events.ObjectBucket(tenant) }

func (s *Store) objectStoreEnd(ctx context.Context, tenant string) (end uint64, full bool, err error) {
	stream, err := s.stream(ctx, objectStream(tenant))
	if err != nil {
		return 0, false, err
	}
	info := stream.CachedInfo()
	return info.State.LastSeq, info.Config.MaxBytes > 0 && int64(info.State.Bytes)+2*chunkSize > info.Config.MaxBytes, nil
}

// OpenObject reads an object chunk by chunk, with no consumer and no read-ahead. Its size is
// checked here; its checksum is for the receiver to check.
func (s *Store) OpenObject(ctx context.Context, tenant string, object events.Object) (io.Reader, error) {
	bucket := events.ObjectBucket(tenant)
	objects, err := s.objects(ctx, tenant)
	if err != nil {
		return nil, err
	}
	info, err := objects.GetInfo(undated{ctx}, object.Name)
	switch {
	case errors.Is(err, jetstream.ErrObjectNotFound), errors.Is(err, jetstream.ErrBadObjectMeta):
		return nil, fmt.Errorf("%w in %s", ErrNoObject, bucket)
	case err != nil:
		return nil, err
	case int64(info.Size) != object.Size:
		return nil, fmt.Errorf("%w: the one in %s has %d bytes, not %d", ErrNoObject, bucket, info.Size, object.Size)
	case !isToken(info.NUID):
		// Tenants write this themselves, and it goes into a subject.
		return nil, fmt.Errorf("%w: the entry in %s names no chunks", ErrNoObject, bucket)
	}
	subject, from := "$O."+bucket+".C."+info.NUID, uint64(1)
	return &chunkReader{left: object.Size, next: func() ([]byte, error) {
		msg, err := s.get(ctx, objectStream(tenant), query{From: from, Next: subject})
		if err != nil {
			return nil, err
		}
		if msg == nil {
			return nil, fmt.Errorf("%w: part of it is missing from %s", ErrNoObject, bucket)
		}
		from = msg.Sequence + 1
		return msg.Data, nil
	}}, nil
}

func isToken(text string) bool {
	return events.Address{Tenant: text, Session: text}.Validate() == nil
}

// Refused reports whether NATS has said that it has no room for an object.
func Refused(err error) bool {
	const accountFull, serverFull, storeFailed = 10002, 10023, 10077
	return errors.Is(err, errObjectsFull) || hasCode(err, accountFull, serverFull, storeFailed)
}
