package client

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"

	"github.com/google/uuid"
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

func (c *Client) putObject(ctx context.Context, content io.Reader) (events.Object, error) {
	object, err := c.objects().Put(ctx, uuid.NewString(), content)
	if streamFull(err) {
		err = rejection(events.ReasonQuota, "the tenant's storage budget has no room for the file")
	}
	if err != nil {
		return events.Object{}, fmt.Errorf("upload: %w", err)
	}
	return object, nil
}

// A download checks an object against what the result promised, and deletes it on Close.
type download struct {
	content io.Reader
	want    string
	sum     hash.Hash
	discard func()
}

func (c *Client) openObject(ctx context.Context, object events.Object) (io.ReadCloser, error) {
	content, err := c.objects().Open(ctx, object)
	if err != nil {
		return nil, downloadError(err)
	}
	return &download{content, object.SHA256, sha256.New(), func() { c.objects().Delete(ctx, object.Name) }}, nil
}

func (d *download) Read(p []byte) (int, error) {
	n, err := d.content.Read(p)
	d.sum.Write(p[:n])
	switch {
	case err == nil:
	case !errors.Is(err, io.EOF):
		err = downloadError(err)
	case hex.EncodeToString(d.sum.Sum(nil)) != d.want:
		err = errors.New("download: the content does not match its checksum")
	}
	return n, err
}

func (d *download) Close() error {
	d.discard()
	return nil
}

func downloadError(err error) error {
	if errors.Is(err, blob.ErrNoObject) {
		return errors.New("download: the object has expired or was deleted")
	}
	return fmt.Errorf("download: %w", err)
}
