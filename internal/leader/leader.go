// Package leader reads a stored message from its stream's leader. A direct get may go to a replica
// that lags, and tenants must not have it: it sends stored bytes to any reply subject.
package leader

import (
	"context"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Message is a stored message. The tags are those of the server's answer.
type Message struct {
	Subject  string      `json:"subject"`
	Sequence uint64      `json:"seq"`
	Time     time.Time   `json:"time"`
	Header   nats.Header `json:"-"`
	Data     []byte      `json:"data"`
}

// Query selects the first message of a subject at or after a sequence, or its last.
type Query struct {
	From uint64 `json:"seq,omitzero"`
	Next string `json:"next_by_subj,omitempty"`
	Last string `json:"last_by_subj,omitempty"`
}

// anyBytes lets through a subject that is not UTF-8, which a producer can publish to.
var anyBytes = jsontext.AllowInvalidUTF8(true)

// Subject is where [Get] asks.
func Subject(stream string) string { return jetstream.DefaultAPIPrefix + "STREAM.MSG.GET." + stream }

// Get returns nil if there is no such message. It speaks the API itself because the client
// library fails on a message with malformed headers, which would block its session for good.
func Get(ctx context.Context, conn *nats.Conn, stream string, q Query) (*Message, error) {
	request, _ := json.Marshal(q, anyBytes) // a Query always encodes
	reply, err := conn.RequestWithContext(ctx, Subject(stream), request)
	if err != nil {
		return nil, err
	}
	var response struct {
		Error  *jetstream.APIError `json:"error"`
		Stored struct {
			Message
			RawHeader []byte `json:"hdrs"`
		} `json:"message"`
	}
	if err := json.Unmarshal(reply.Data, &response, anyBytes); err != nil {
		return nil, err
	}
	if response.Error != nil {
		if response.Error.ErrorCode == jetstream.JSErrCodeMessageNotFound {
			return nil, nil
		}
		return nil, response.Error
	}
	stored := &response.Stored
	if len(stored.RawHeader) > 0 {
		// Ingest's consumer sees no headers on such a message either.
		stored.Header, _ = nats.DecodeHeadersMsg(stored.RawHeader)
	}
	return &stored.Message, nil
}
