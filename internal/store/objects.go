package store

import (
	"context"
	"errors"
	"io"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/lullwake/lullwake/internal/blob"
	"github.com/lullwake/lullwake/pkg/events"
)

// ErrNoObject means that an object is not in its store, or not whole.
var ErrNoObject = blob.ErrNoObject

var errObjectsFull = errors.New("the tenant's share of storage for files is full")

// Objects returns the tenant's object store, and makes it again if someone has deleted it.
func (s *Store) Objects(ctx context.Context, tenant string) (blob.Bucket, error) {
	_, err := s.stream(ctx, blob.Stream(tenant))
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		err = s.EnsureObjects(ctx, tenant)
	}
	return blob.Bucket{Conn: s.conn, Tenant: tenant, Direct: true}, err
}

// PutObject stores what content yields. Each of begin is given the writer first.
func (s *Store) PutObject(ctx context.Context, tenant, name string, content io.Reader, begin ...func(*blob.Writer)) (*events.Object, error) {
	objects, err := s.Objects(ctx, tenant)
	if err != nil {
		return nil, err
	}
	// The name of what a session makes starts with its own.
	session, _, _ := strings.Cut(name, "/")
	w := objects.NewWriter(name).For(session)
	for _, begin := range begin {
		begin(w)
	}
	object, err := w.Put(ctx, content)
	if blob.Full(err) {
		return nil, errObjectsFull
	} else if err != nil {
		return nil, err
	}
	return &object, nil
}

// OpenObject is [blob.Bucket.Open].
func (s *Store) OpenObject(ctx context.Context, tenant string, object events.Object) (*blob.Reader, error) {
	objects, err := s.Objects(ctx, tenant)
	if err != nil {
		return nil, err
	}
	return objects.Open(ctx, object)
}

// ForwardChunks is [blob.Bucket.Forward].
func (s *Store) ForwardChunks(tenant string, request *nats.Msg) error {
	if err := (events.Address{Tenant: tenant, Session: "_"}).Validate(); err != nil {
		return err
	}
	return blob.Bucket{Conn: s.conn, Tenant: tenant}.Forward(request)
}

// Refused reports whether NATS has said that it has no room for an object.
func Refused(err error) bool {
	const accountFull, serverFull, storeFailed = 10002, 10023, 10077
	return errors.Is(err, errObjectsFull) || hasCode(err, accountFull, serverFull, storeFailed)
}
