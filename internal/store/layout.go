package store

import "github.com/nats-io/nats.go/jetstream"

// Layout is what the services make in JetStream, for those who only look.
type Layout struct {
	// Streams, the buckets' included, are as ingest makes them with the default settings.
	Streams []jetstream.StreamConfig
	// Consumer is the name of ingest's consumer of each log.
	Consumer string
}

// Describe returns the layout on a server with this limit on a message.
func Describe(maxPayload int64) Layout {
	return Layout{Streams: DefaultSettings().completed(nil).streams(maxPayload), Consumer: consumerName}
}
