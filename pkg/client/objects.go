package client

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lullwake/lullwake/internal/blob"
	"github.com/lullwake/lullwake/pkg/events"
)

// objects is the tenant's object store.
func (c *Client) objects() blob.Bucket {
	return blob.Bucket{Conn: c.nc, Tenant: c.tenant, Retry: func(ctx context.Context, subject string, attempt func(context.Context) error) error {
		return c.retry(ctx, subject, attemptTimeout, attempt)
	}}
}

func (c *Client) objectStream(ctx context.Context) (stream jetstream.Stream, err error) {
	name := blob.Stream(c.tenant)
	err = c.retry(ctx, jetstream.DefaultAPIPrefix+"STREAM.INFO."+name, attemptTimeout, func(ctx context.Context) error {
		stream, err = c.js.Stream(ctx, name)
		return err
	})
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		err = fmt.Errorf("tenant %s has no object store: the tenant is unknown, or no worker has started yet", c.tenant)
	}
	return stream, err
}

// putObject lets the session's worker begin to send the object on, while it is still being put.
func (s *Session) putObject(ctx context.Context, content io.Reader, name, folder string) (events.Object, error) {
	w := s.client.objects().NewWriter(name).For(s.address.Session)
	w.Compress()
	ctx, done := context.WithCancel(ctx)
	defer done()
	w.Announce(ctx, s.address, folder)
	object, err := w.Put(ctx, content)
	if streamFull(err) {
		err = rejection(events.ReasonQuota, "the tenant's storage budget has no room for the file")
	}
	if err != nil {
		blob.Uploading.Send(s.client.nc, s.address, blob.Writing{})
		return events.Object{}, fmt.Errorf("upload: %w", err)
	}
	return object, nil
}
