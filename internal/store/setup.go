package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/lullwake/lullwake/internal/identity"
	"github.com/lullwake/lullwake/internal/subjects"
	"github.com/lullwake/lullwake/pkg/events"
)

// ControlStream holds what must get through when a session's input is full.
const ControlStream = "LULLWAKE_CTL"

const (
	// storedPrefix plus a message's subject is where a stream announces that it has stored it.
	storedPrefix = "lullwake.sys.stored."

	// logIDKey is the stream metadata that tells a recreated stream from the one before it.
	logIDKey = "lullwake.log"

	unlimited              = -1
	defaultDuplicateWindow = 2 * time.Minute

	maxControlQueued = 1000
	// maxConsumers lifts the server's cap of 1,000, for operators who consume per session.
	maxConsumers = 100_000
	// minDuplicateWindow is the least that the server allows. Nats-Msg-Id is stream-wide, so a
	// longer window would let one session's id swallow another's event.
	minDuplicateWindow = 100 * time.Millisecond
	// deadLetterRoom is kept free in each input message for the headers of its dead letter.
	deadLetterRoom = 2 << 10
)

// Settings are what an operator may choose about the streams.
type Settings struct {
	Replicas int
	// Retention is how long output, dead letters and objects are kept. Zero is for ever.
	Retention time.Duration
	// MaxQueued is how many events one session may hold before the stream refuses more.
	MaxQueued int64
	// Storage is how many bytes of JetStream's each replica may use. With zero, the streams' caps
	// stay as the operator has set them, and by default there are none.
	Storage int64
	// AckWait is how long the events that a killed ingest held wait for another.
	AckWait time.Duration
}

// DefaultSettings returns the settings of a single NATS server.
func DefaultSettings() Settings {
	return Settings{Replicas: 1, Retention: 7 * 24 * time.Hour, MaxQueued: 10_000, AckWait: 10 * time.Second}
}

// Setup creates the streams and buckets, or brings them in line with settings. It waits for
// JetStream, and is safe to repeat and to run from several processes at once.
func Setup(ctx context.Context, conn *nats.Conn, settings Settings) (*Store, error) {
	s, err := newStore(conn)
	if err != nil {
		return nil, err
	}
	s.ackWait = settings.AckWait
	return s, Await(ctx, "JetStream", func() error {
		if !conn.IsConnected() {
			return nats.ErrDisconnected
		}
		for _, config := range settings.streams(conn.MaxPayload()) {
			config.MaxBytes = settings.share(config.Name)
			if err := s.ensure(ctx, config); hasCode(err, storageExceeded) {
				return fmt.Errorf("NATS cannot reserve %d bytes for stream %s; give it more storage, or Lullwake less: %w", config.MaxBytes, config.Name, err)
			} else if err != nil {
				return fmt.Errorf("set up stream %s: %w", config.Name, err)
			}
		}
		return nil
	})
}

// Missing returns the names of the streams and buckets that [Setup] would have to make again.
func (s *Store) Missing(ctx context.Context) (names []string, err error) {
	for _, config := range (Settings{}).streams(0) {
		names = append(names, config.Name)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	existing := s.js.StreamNames(ctx)
	for name := range existing.Name() {
		names = slices.DeleteFunc(names, func(wanted string) bool { return wanted == name })
	}
	return names, cmp.Or(existing.Err(), ctx.Err())
}

func (s *Store) ensure(ctx context.Context, config jetstream.StreamConfig) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	existing, err := s.js.Stream(ctx, config.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		config.Metadata = newStreamID()
		_, err = s.js.CreateStream(ctx, config)
		return err
	}
	if err != nil {
		return err
	}
	// What Lullwake has no setting for stays as the operator left it.
	old := existing.CachedInfo().Config
	config.Metadata, config.MaxBytes, config.MaxConsumers = old.Metadata, cmp.Or(config.MaxBytes, old.MaxBytes), old.MaxConsumers
	config.Placement, config.Compression = old.Placement, old.Compression
	if err := s.spareUnread(ctx, &config, existing.CachedInfo()); err != nil {
		return err
	}
	// If another process is still creating the stream, a NATS cluster answers neither that nor an
	// update, and both wait out their timeout.
	if reflect.DeepEqual(config, old) {
		return nil
	}
	_, err = s.js.UpdateStream(ctx, config)
	return err
}

// newStreamID returns the metadata of a new stream. It also makes two racing creations differ, so
// that one is refused at once: of two equal ones, a NATS cluster may leave one unanswered.
func newStreamID() map[string]string {
	return map[string]string{logIDKey: rand.Text()[:10]}
}

func (settings Settings) streams(maxPayload int64) []jetstream.StreamConfig {
	stream := func(name, prefix, description string) jetstream.StreamConfig {
		return jetstream.StreamConfig{
			Name: name, Description: description, Subjects: []string{prefix + ">"},
			Storage: jetstream.FileStorage, Replicas: settings.Replicas, MaxConsumers: maxConsumers,
			// The server's defaults are spelt out, so that an unchanged stream compares equal.
			MaxMsgs: unlimited, MaxMsgsPerSubject: unlimited, MaxMsgSize: unlimited, Duplicates: defaultDuplicateWindow,
		}
	}
	announced := func(config jetstream.StreamConfig) jetstream.StreamConfig {
		all := config.Subjects[0]
		config.RePublish = &jetstream.RePublish{Source: all, Destination: storedPrefix + all, HeadersOnly: true}
		return config
	}
	// A log has no age limit, which would delete unread events. Its readers trim it.
	log := func(config jetstream.StreamConfig, perSession int64) jetstream.StreamConfig {
		config.MaxMsgsPerSubject, config.Discard, config.DiscardNewPerSubject = perSession, jetstream.DiscardNew, true
		config.MaxMsgSize, config.Duplicates = int32(min(maxPayload, 1<<30)-deadLetterRoom), minDuplicateWindow
		return announced(config)
	}
	expiring := func(config jetstream.StreamConfig, duplicates time.Duration) jetstream.StreamConfig {
		config.MaxAge, config.Duplicates = settings.Retention, duplicates
		if settings.Retention > 0 {
			config.Duplicates = min(duplicates, settings.Retention)
		}
		return config
	}
	// A bucket is laid out as NATS lays out its own, so that its tools can read it, but
	// without direct gets.
	keyValue := func(b bucket, description string) jetstream.StreamConfig {
		config := stream(b.stream(), b.subject(""), description)
		config.MaxMsgsPerSubject, config.Discard = 1, jetstream.DiscardNew
		config.AllowRollup, config.DenyDelete = true, b != tickets
		return config
	}
	// Whatever is in use is written at each renewal.
	epochs := keyValue(identities, "Lullwake: which pod and address each awake session has")
	epochs.MaxAge = 2 * identity.MaxLease
	return []jetstream.StreamConfig{
		epochs,
		keyValue(records, "Lullwake: one record per session"),
		keyValue(ledger, "Lullwake: one entry per event id"),
		keyValue(tickets, "Lullwake: each session's place in its tenant's quotas"),
		expiring(stream(events.DeadStream, subjects.DeadPrefix, "Lullwake: messages that are not usable events"), time.Hour),
		announced(expiring(stream(events.OutStream, subjects.OutPrefix, "Lullwake: states, output and results"), 2*time.Minute)),
		log(stream(ControlStream, subjects.ControlPrefix, "Lullwake: cancels and forced stops"), maxControlQueued),
		log(stream(events.InStream, subjects.InPrefix, "Lullwake: events for sessions"), settings.MaxQueued),
	}
}
