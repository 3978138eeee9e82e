package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/spares"
	"github.com/lullwake/lullwake/pkg/events"
)

// formatVersion is the newest that a value in the buckets may have.
const firstFormat, formatVersion = 1, 2

// formatOf is the oldest format that holds a value. So an earlier release, beside this one or after
// it, has to leave alone only what it would misread.
func formatOf(v value) int {
	switch v := v.(type) {
	case *spares.Stock:
		return formatVersion
	case *record.Record:
		purging := len(v.Purges) > 0 || slices.ContainsFunc(v.Owed, func(owed record.Owed) bool { return len(owed.Others) > 0 })
		if purging || v.Open && (v.Spare != "" || v.Seed != "" || v.Change.State == events.StateDozing ||
			v.Deadline != record.Deadline{} || v.Paused != "" || v.AutoResume || len(v.Annotations) > 0) {
			return formatVersion
		}
	}
	return firstFormat
}

// ErrConflict means that a value has changed since it was read.
var ErrConflict = errors.New("changed by another writer")

// ErrNewerFormat means that a later release wrote a value.
var ErrNewerFormat = errors.New("upgrade it")

// bucket is a key-value bucket of JSON values, written only by compare-and-set.
type bucket string

const (
	records bucket = "LULLWAKE_SESSIONS"
	ledger  bucket = "LULLWAKE_LEDGER"
	tickets bucket = "LULLWAKE_QUOTA"
	used    bucket = "LULLWAKE_USAGE"

	identities bucket = "LULLWAKE_IDENTITY"
)

func (b bucket) stream() string            { return "KV_" + string(b) }
func (b bucket) subject(key string) string { return "$KV." + string(b) + "." + key }

type value interface{ Stamped() *record.Stamp }

// load leaves v as it is, but for its revision, if the key has no value.
func (s *Store) load(ctx context.Context, b bucket, key string, v value) error {
	msg, err := s.get(ctx, b.stream(), query{Last: b.subject(key)})
	if err != nil || msg == nil {
		return err
	}
	return b.decode(Row{key, msg.Sequence, msg.Data}, v)
}

func (b bucket) decode(row Row, v value) error {
	v.Stamped().Revision = row.Revision
	if len(row.Data) == 0 {
		// The marker that `nats kv del` leaves.
		return nil
	}
	// The version is set even if the rest, in a newer format, does not decode.
	err := json.Unmarshal(row.Data, v)
	if version := v.Stamped().Version; version > formatVersion {
		return fmt.Errorf("%s in %s has format %d, and this release reads up to %d: %w", row.Key, b, version, formatVersion, ErrNewerFormat)
	}
	if err != nil {
		return fmt.Errorf("%s in %s: %w", row.Key, b, err)
	}
	return nil
}

func (s *Store) save(ctx context.Context, b bucket, key string, v value) error {
	stamp := v.Stamped()
	stamp.Version = formatOf(v)
	data, err := events.Marshal(v)
	if err != nil {
		return err
	}
	if record, ok := v.(*record.Record); ok && record.Incarnation == 0 && len(record.Purges)+len(record.Closes) == 0 {
		// All that it remembers is refusals.
		ctx = Expendable(ctx)
	}
	revision, err := s.swap(ctx, b, Row{key, stamp.Revision, data})
	if err == nil {
		stamp.Revision = revision
	}
	return err
}

func (s *Store) swap(ctx context.Context, b bucket, row Row) (revision uint64, err error) {
	revision, err = s.publish(ctx, &nats.Msg{Subject: b.subject(row.Key), Data: row.Data}, jetstream.WithExpectLastSequencePerSubject(row.Revision))
	if hasCode(err, jetstream.JSErrCodeStreamWrongLastSequence, jetstream.JSErrCodeStreamWrongLastSequenceConstant) {
		return 0, fmt.Errorf("%s in %s: %w", row.Key, b, ErrConflict)
	}
	return revision, err
}
