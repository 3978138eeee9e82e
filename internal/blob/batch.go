package blob

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/internal/leader"
)

// Chunks come raw, and several to a request, only by direct get. Tenants must not have that, since it
// sends stored bytes to any reply subject. So they ask ingest, which checks the reply subject and
// passes the request on. Either way, NATS sends the chunks straight to the reader.

// maxBatch bounds a batch of tiny chunks.
const maxBatch = 256

// batchRequest is the part of a direct get that a tenant may choose.
type batchRequest struct {
	ID    string `json:"id"`
	From  uint64 `json:"from"`
	Bytes int    `json:"bytes"`
}

// Forward serves a tenant's request on [api.ChunksSubject]. After an error, it is still to be answered.
func (b Bucket) Forward(request *nats.Msg) error {
	var asked batchRequest
	if err := json.Unmarshal(request.Data, &asked); err != nil {
		return err
	}
	switch {
	case !isID(asked.ID):
		return errors.New("the id names no chunks")
	case !strings.HasPrefix(request.Reply, "_INBOX_"+b.Tenant+"."):
		// That rules out a tenant in an account of its own too, whose reply subject cannot be passed on.
		return fmt.Errorf("the reply subject must start with _INBOX_%s", b.Tenant)
	}
	return b.getDirectly(asked, request.Reply)
}

func (b Bucket) getDirectly(asked batchRequest, reply string) error {
	request, _ := json.Marshal(map[string]any{ // it always encodes
		"next_by_subj": b.chunkSubject(asked.ID), "seq": max(asked.From, 1),
		"batch": maxBatch, "max_bytes": min(max(asked.Bytes, 1), maxWindow),
	})
	return b.Conn.PublishRequest(jetstream.DefaultAPIPrefix+"DIRECT.GET."+Stream(b.Tenant), reply, request)
}

// batches fetches an object's chunks ahead of their reader. It may be asking a replica that lags, so
// what it gives is right, and what it lacks may yet be there.
type batches struct {
	bucket  Bucket
	id      string
	inbox   string
	replies *nats.Subscription
	// next is the sequence after that of the last chunk that has come.
	next uint64
	// wanted is the least sequence that the reader still needs, which may have got chunks elsewhere.
	wanted uint64
	// ready have come and are not taken. They hold readyBytes.
	ready      []*nats.Msg
	readyBytes int
	window     window
	// Without a share it fetches one chunk at a time, and only when that is wanted.
	hasShare bool

	// open is the reply subject of the batch that is on its way, if one is. It was asked for at
	// asked, and last is the sequence of its latest chunk.
	open  string
	asked time.Time
	last  uint64
	count int
}

var errNoBatch = errors.New("no batch has come")

func (b Bucket) newBatches(id string) (*batches, error) {
	inbox := b.Conn.NewInbox()
	replies, err := b.Conn.SubscribeSync(inbox + ".*")
	return &batches{bucket: b, id: id, inbox: inbox, replies: replies, next: 1}, err
}

// take returns nil if it finds no further chunk. After an error it is of no more use.
func (b *batches) take(ctx context.Context) (*nats.Msg, error) {
	for fresh := false; len(b.ready) == 0; {
		if b.open == "" {
			if fresh {
				return nil, nil
			}
			if err := b.ask(); err != nil {
				return nil, err
			}
			fresh = true
		}
		if err := b.receive(ctx); err != nil {
			return nil, err
		}
	}
	chunk := b.ready[0]
	b.ready[0], b.ready, b.readyBytes = nil, b.ready[1:], b.readyBytes-len(chunk.Data)
	// If reading ahead fails, so will the next wait.
	for waiting, _, _ := b.replies.Pending(); waiting > 0; waiting-- {
		if b.receive(ctx) != nil {
			b.open = ""
		}
	}
	if b.hasShare && b.open == "" && b.last > 0 && b.readyBytes <= int(b.window/2) {
		_ = b.ask()
	}
	return chunk, nil
}

func (b *batches) ask() (err error) {
	b.count++
	b.next = max(b.next, b.wanted)
	reply, asked := b.inbox+"."+strconv.Itoa(b.count), batchRequest{ID: b.id, From: b.next, Bytes: int(b.window / 2)}
	if b.bucket.Direct {
		err = b.bucket.getDirectly(asked, reply)
	} else {
		request, _ := json.Marshal(asked) // it always encodes
		err = b.bucket.Conn.PublishRequest(api.ChunksSubject(b.bucket.Tenant), reply, request)
	}
	if err == nil {
		b.open, b.asked, b.last = reply, time.Now(), 0
	}
	return err
}

// receive takes one message of the open batch.
func (b *batches) receive(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	msg, err := b.replies.NextMsgWithContext(ctx)
	if err != nil || msg.Subject != b.open {
		return err
	}
	const endOfBatch, notFound = "204", "404"
	sequence, _ := leader.Number(msg, jetstream.SequenceHeader)
	previous, isBatch := leader.Number(msg, jetstream.LastSequenceHeader)
	switch status := msg.Header.Get("Status"); {
	case len(msg.Data) == 0 && (status == endOfBatch || status == notFound):
		isBatch = false
	case sequence < b.next || previous != b.last:
		// It is a refusal, or a chunk was lost on the way.
		return errNoBatch
	default:
		b.ready, b.readyBytes = append(b.ready, msg), b.readyBytes+len(msg.Data)
		b.next, b.last = sequence+1, sequence
	}
	if !isBatch {
		if b.open = ""; b.hasShare && b.last > 0 {
			b.window.adjust(time.Since(b.asked))
		}
	}
	return nil
}

func (b *batches) close() { _ = b.replies.Unsubscribe() } // fails only where there is nothing to undo
