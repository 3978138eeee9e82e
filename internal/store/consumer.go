package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/lullwake/lullwake/internal/await"
)

const (
	// consumerName is that of the durable consumer that all replicas of ingest share.
	consumerName = "ingest"
	// maxAckPending is well above one session's cap, so that no session can use it all up.
	maxAckPending = 100_000
	// pullBatch bounds the messages, of up to a megabyte each, that wait in memory.
	pullBatch = 64
	// pullExpiry bounds how long a pull that was lost in a failover goes unnoticed.
	pullExpiry = time.Second
	// glanceExpiry is that of a pull that is only for what is there already.
	glanceExpiry = 50 * time.Millisecond
	// soon is how long a message may be left that there is no hurry for.
	soon = 100 * time.Millisecond
)

// ErrConsumerGone means that someone has deleted the consumer or its stream.
var ErrConsumerGone = errors.New("the consumer is gone")

// Consumer is ingest's durable consumer of a log.
type Consumer struct {
	log      *Log
	consumer jetstream.Consumer
}

// Consumer creates the log's consumer if need be.
func (l *Log) Consumer(ctx context.Context) (*Consumer, error) {
	// Deliveries are unlimited: a limit would skip good events during a Temporal outage.
	consumer, err := l.stream.CreateOrUpdateConsumer(undated{ctx}, jetstream.ConsumerConfig{
		Durable: consumerName, AckPolicy: jetstream.AckExplicitPolicy,
		AckWait: l.store.ackWait, MaxAckPending: maxAckPending, MaxDeliver: -1,
	})
	return &Consumer{log: l, consumer: consumer}, err
}

// Floor returns a sequence up to which every message has been acknowledged.
func (c *Consumer) Floor(ctx context.Context) (uint64, error) {
	info, err := c.consumer.Info(undated{ctx})
	if errors.Is(err, jetstream.ErrConsumerNotFound) || errors.Is(err, jetstream.ErrStreamNotFound) {
		return 0, ErrConsumerGone
	}
	if err != nil {
		return 0, err
	}
	return info.AckFloor.Stream, nil
}

// Pace says when a pull is worth making. With neither flag raised, one is made each second.
type Pace struct{ Now, Soon await.Flag }

// Pull calls deliver with each message and its receipt, until ctx ends.
//
// It speaks the API itself. The client library takes any empty message with a Status header for
// the server's own, so one such event would go unanswered, and could end everyone's subscription.
func (c *Consumer) Pull(ctx context.Context, pace Pace, deliver func(msg *Message, receipt string)) error {
	conn, arrived := c.log.store.conn, make(chan *nats.Msg, 4*pullBatch)
	sub, err := conn.ChanSubscribe(conn.NewInbox(), arrived)
	if err != nil {
		return err
	}
	defer func() {
		_ = sub.Unsubscribe() // fails only on a closed connection
		for len(arrived) > 0 {
			if msg := <-arrived; msg.Reply != "" {
				c.Acknowledge(msg.Reply, false)
			}
		}
	}()

	var (
		standing bool
		left     int
		heeded   Pace
	)
	due := time.NewTimer(pullExpiry)
	defer due.Stop()
	ask := func(stand bool) {
		c.request(sub.Subject, stand)
		due.Reset(pullExpiry)
		if standing, left, heeded = stand, pullBatch, pace; stand {
			heeded = Pace{}
		}
	}
	for ask(true); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-heeded.Now:
			ask(true)
		case <-heeded.Soon:
			heeded.Soon = nil
			due.Reset(soon)
		case <-due.C:
			// A slow deliver must not pile one batch on another.
			if due.Reset(0); len(arrived) == 0 {
				ask(false)
			}
		case msg := <-arrived:
			// The server's own messages have no metadata, and say nothing that matters here.
			if meta, err := msg.Metadata(); err == nil {
				deliver(&Message{Subject: msg.Subject, Sequence: meta.Sequence.Stream, Time: meta.Timestamp, Header: msg.Header, Data: msg.Data}, msg.Reply)
				if left--; left == 0 {
					ask(standing)
				}
			}
		}
	}
}

// request asks for a batch. One that stands also gets what is yet to come, or to reach the consumer's server.
func (c *Consumer) request(inbox string, stand bool) {
	request := fmt.Appendf(nil, `{"batch":%d,"expires":%d,"no_wait":true}`, pullBatch, glanceExpiry)
	if stand {
		request = fmt.Appendf(nil, `{"batch":%d,"expires":%d}`, pullBatch, pullExpiry)
	}
	if conn := c.log.store.conn; conn.IsConnected() {
		// A pull that fails is as one that expires: the next follows.
		_ = conn.PublishRequest(fmt.Sprintf("%sCONSUMER.MSG.NEXT.%s.%s", jetstream.DefaultAPIPrefix, c.log.name, consumerName), inbox, request)
	}
}

// Acknowledge settles a delivery by its receipt alone, so that the body need not be kept.
// If done is false, the message is delivered again at once.
func (c *Consumer) Acknowledge(receipt string, done bool) {
	verdict := "+ACK"
	if !done {
		verdict = "-NAK"
	}
	// One that is lost costs a redelivery, which is harmless.
	_ = c.log.store.conn.Publish(receipt, []byte(verdict))
}

// Postpone keeps a message from being delivered again for a while. It can still be acknowledged.
func (c *Consumer) Postpone(receipt string, delay time.Duration) {
	_ = c.log.store.conn.Publish(receipt, fmt.Appendf(nil, `-NAK {"delay":%d}`, c.log.store.ackWait+delay)) // as in Acknowledge
}
