// Package blob moves bulk bytes through a tenant's object store, in constant memory and with only
// the permissions that a tenant has.
//
// Objects have the standard layout, so NATS's own tools read them, unless their writer compresses or
// retries. The library's Put has no back-pressure and ends with the connection, and its reads need a consumer.
package blob

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/lullwake/lullwake/internal/leader"
	"github.com/lullwake/lullwake/pkg/events"
)

// requestTimeout bounds a request that is tried once. One that a dying leader took is never answered.
const requestTimeout = 5 * time.Second

// ErrNoObject means that an object is not in its store, or not whole.
var ErrNoObject = errors.New("no such object")

// Bucket is a tenant's object store.
type Bucket struct {
	Conn   *nats.Conn
	Tenant string
	// Direct says that Conn is a service's, which may make direct gets.
	Direct bool
	// Retry repeats attempt, a request on subject, as it sees fit. Without it, each is tried once.
	Retry func(ctx context.Context, subject string, attempt func(context.Context) error) error
}

// Stream names the stream behind a tenant's object store.
func Stream(tenant string) string { return "OBJ_" + events.ObjectBucket(tenant) }

func (b Bucket) name() string { return events.ObjectBucket(b.Tenant) }

func (b Bucket) chunkSubject(nuid string) string { return "$O." + b.name() + ".C." + nuid }

func (b Bucket) entrySubject(name string) string {
	return "$O." + b.name() + ".M." + base64.URLEncoding.EncodeToString([]byte(name))
}

func (b Bucket) request(ctx context.Context, subject string, attempt func(context.Context) error) error {
	if b.Retry != nil {
		return b.Retry(ctx, subject, attempt)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return attempt(ctx)
}

func (b Bucket) get(ctx context.Context, q leader.Query) (msg *leader.Message, err error) {
	err = b.request(ctx, leader.Subject(Stream(b.Tenant)), func(ctx context.Context) error {
		msg, err = leader.Get(ctx, b.Conn, Stream(b.Tenant), q)
		return err
	})
	return msg, err
}

// isID checks what tenants write themselves, and goes into a subject.
func isID(id string) bool { return events.Address{Tenant: id, Session: id}.Validate() == nil }

// entry returns what the store says of an object.
func (b Bucket) entry(ctx context.Context, name string) (info jetstream.ObjectInfo, err error) {
	msg, err := b.get(ctx, leader.Query{Last: b.entrySubject(name)})
	switch {
	case err != nil:
		return info, err
	case msg == nil || json.Unmarshal(msg.Data, &info) != nil || info.Deleted:
		return info, fmt.Errorf("%w in %s", ErrNoObject, b.name())
	case !isID(info.NUID):
		return info, fmt.Errorf("%w: the entry in %s names no chunks", ErrNoObject, b.name())
	}
	return info, nil
}

// Delete tries once, even if ctx has ended. An object that stays expires with the output stream.
func (b Bucket) Delete(ctx context.Context, name string) {
	b.Retry = nil
	if info, err := b.entry(context.WithoutCancel(ctx), name); err == nil {
		b.Discard(ctx, Draft{Name: name, ID: info.NUID})
	}
}

// Discard is Delete for an object that may never have been finished.
func (b Bucket) Discard(ctx context.Context, draft Draft) {
	if !isID(draft.ID) {
		return
	}
	ctx, cancel := tidying(ctx)
	defer cancel()
	b.purge(ctx, b.entrySubject(draft.Name))
	// NATS reads all that it purges, so this waits only until the request has arrived.
	if b.Conn.PublishMsg(b.purging(b.chunkSubject(draft.ID))) == nil {
		_ = b.Conn.FlushWithContext(ctx)
	}
}

func tidying(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
}

func (b Bucket) purge(ctx context.Context, subject string) {
	_, _ = b.Conn.RequestMsgWithContext(ctx, b.purging(subject))
}

func (b Bucket) purging(subject string) *nats.Msg {
	request, _ := json.Marshal(jetstream.StreamPurgeRequest{Subject: subject}) // it always encodes
	return &nats.Msg{Subject: jetstream.DefaultAPIPrefix + "STREAM.PURGE." + Stream(b.Tenant), Reply: b.Conn.NewInbox(), Data: request}
}
