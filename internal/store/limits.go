package store

import (
	"context"
	"maps"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/pkg/events"
)

// MinStorage is the least [Settings.Storage] whose shares each hold a message of the usual largest size.
const MinStorage = 32 << 20

// share returns a stream's cap in bytes, or zero for none.
//
// A full server refuses every write, and then nothing can be answered or even closed. So the
// streams that producers and sandboxes fill get a little over half between them. The ledger's
// results are about as much as the output's again, and the rest is for records and objects.
func (settings Settings) share(stream string) int64 {
	switch stream {
	case events.InStream, events.OutStream:
		return settings.Storage / 4
	case ControlStream, events.DeadStream:
		return settings.Storage / 32
	}
	return 0
}

// spareUnread keeps a log's old limits while it holds more than the new ones allow, since NATS
// would meet them by deleting events that have been acknowledged.
func (s *Store) spareUnread(ctx context.Context, config *jetstream.StreamConfig, old *jetstream.StreamInfo) error {
	if !config.DiscardNewPerSubject {
		return nil
	}
	keep := func(what string, limit *int64, was int64) {
		zerolog.Ctx(ctx).Warn().Str("stream", config.Name).Int64("limit", *limit).
			Msg("the stream holds too much for its new limit on " + what + "; start ingest again when it holds less")
		*limit = was
	}
	if config.MaxBytes > 0 && int64(old.State.Bytes) > config.MaxBytes {
		keep("bytes", &config.MaxBytes, old.Config.MaxBytes)
	}
	if config.MaxMsgsPerSubject == old.Config.MaxMsgsPerSubject || config.MaxMsgsPerSubject <= 0 {
		return nil
	}
	counts, err := s.counts(ctx, config.Name, ">")
	if len(counts) > 0 && int64(slices.Max(slices.Collect(maps.Values(counts)))) > config.MaxMsgsPerSubject {
		keep("one session's events", &config.MaxMsgsPerSubject, old.Config.MaxMsgsPerSubject)
	}
	return err
}
