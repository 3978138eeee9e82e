package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/identity"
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

// Setup creates the streams and buckets, or brings them in line with settings. It waits for
// JetStream, and is safe to repeat and to run from several processes at once.
func Setup(ctx context.Context, conn *nats.Conn, settings Settings) (*Store, error) {
	s := New(conn)
	s.ackWait = settings.AckWait
	// For a second after the room has been measured, a cluster may still take it for reserved.
	const doubtFor = 3 * time.Second
	var doubtsEnd time.Time
	return s, Await(ctx, "JetStream", func() error {
		if !conn.IsConnected() {
			return nats.ErrDisconnected
		}
		err := s.setUp(ctx, settings)
		if errors.Is(err, errNoRoom) && settings.Storage == 0 {
			if doubtsEnd = cmp.Or(doubtsEnd, time.Now().Add(doubtFor)); time.Now().Before(doubtsEnd) {
				return errors.New(err.Error())
			}
		}
		return err
	})
}

func (s *Store) setUp(ctx context.Context, given Settings) error {
	existing, err := s.existing(ctx)
	if err != nil {
		return err
	}
	settings := given.completed(existing)
	measuring := settings.Storage == 0
	if measuring {
		measured, err := s.measure(ctx, existing, settings.Replicas)
		if err != nil {
			return fmt.Errorf("measure the room in NATS: %w", err)
		}
		// What another ingest has settled on meanwhile stands.
		if existing, err = s.existing(ctx); err != nil {
			return err
		}
		settings.Storage = cmp.Or(given.completed(existing).Storage, measured)
	}
	for _, config := range settings.streams(s.conn.MaxPayload()) {
		config.MaxBytes = share(config.Name, settings.Storage)
		config.Metadata = newStreamID()
		config.Metadata[storageKey] = strconv.FormatInt(settings.Storage, 10)
		if config.Name == events.OutStream && given.AuditRetention != KeepRetention {
			config.Metadata[auditRetentionKey] = strconv.FormatInt(int64(given.AuditRetention), 10)
		}
		if config.Name == events.OutStream && slices.ContainsFunc(existing, wasUsed) {
			// Ledger entries and readers hold sequences of the stream that was lost. Below them,
			// new answers would never be found.
			config.FirstSeq = uint64(time.Now().UnixMicro())
		}
		if err := s.ensure(ctx, config, given); noRoom(err) {
			return fmt.Errorf("NATS cannot reserve %d bytes for stream %s: %w: %w", config.MaxBytes, config.Name, errNoRoom, err)
		} else if err != nil {
			return fmt.Errorf("set up stream %s: %w", config.Name, err)
		}
		if measuring {
			measuring = false
			if err := s.deleteStream(ctx, probeStream); err != nil {
				return err
			}
		}
	}
	return nil
}

// wasUsed reports whether a stream shows that Setup has got to its end before.
func wasUsed(info *jetstream.StreamInfo) bool {
	return info.Config.Name == events.InStream || info.State.LastSeq > 0
}

// existing returns those of Setup's streams that there are.
func (s *Store) existing(ctx context.Context) (infos []*jetstream.StreamInfo, err error) {
	for _, config := range (Settings{}).streams(0) {
		if info, err := s.info(ctx, config.Name); err == nil {
			infos = append(infos, info)
		} else if !errors.Is(err, jetstream.ErrStreamNotFound) {
			return nil, err
		}
	}
	return infos, nil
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

func (s *Store) ensure(ctx context.Context, wanted jetstream.StreamConfig, given Settings) error {
	old, err := s.info(ctx, wanted.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		if wanted.DiscardNewPerSubject {
			// It may still have subjects of the log that is gone. A worker makes it again if need be.
			if err := s.deleteStream(ctx, FullStream); err != nil {
				return err
			}
		}
		_, err = s.js.CreateStream(undated{ctx}, wanted)
		return err
	}
	if err != nil {
		return err
	}
	config := given.revised(old.Config, wanted)
	if err := s.spareStored(ctx, &config, old, given); err != nil {
		return err
	}
	return s.update(ctx, old.Config, config)
}

// update changes nothing in vain. If another process is still creating the stream, a NATS cluster
// answers neither that nor an update, and both wait out their timeout.
func (s *Store) update(ctx context.Context, old, config jetstream.StreamConfig) error {
	if reflect.DeepEqual(config, old) {
		return nil
	}
	_, err := s.js.UpdateStream(undated{ctx}, config)
	return err
}

// spareStored keeps a stream's old limits while it holds too much for the new ones, which NATS
// would meet by deleting.
func (s *Store) spareStored(ctx context.Context, config *jetstream.StreamConfig, old *jetstream.StreamInfo, given Settings) error {
	keep := func(what string, limit *int64, was int64) {
		zerolog.Ctx(ctx).Warn().Str("stream", config.Name).Int64("limit", *limit).
			Msg("the stream holds too much for its new limit on " + what + "; start ingest again when it holds less")
		*limit = was
	}
	// A cap that nobody has asked for must also leave room to go on.
	fits := config.MaxBytes / 2
	if given.Storage > 0 {
		fits = config.MaxBytes / 8 * 7
	}
	if (old.Config.MaxBytes <= 0 || config.MaxBytes < old.Config.MaxBytes) && int64(old.State.Bytes) > fits {
		keep("bytes", &config.MaxBytes, old.Config.MaxBytes)
	}
	if !config.DiscardNewPerSubject || config.MaxMsgsPerSubject == old.Config.MaxMsgsPerSubject {
		return nil
	}
	counts, err := s.counts(ctx, config.Name, ">")
	if len(counts) > 0 && int64(slices.Max(slices.Collect(maps.Values(counts)))) > config.MaxMsgsPerSubject {
		keep("one session's events", &config.MaxMsgsPerSubject, old.Config.MaxMsgsPerSubject)
	}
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
	attested := keyValue(identities, "Lullwake: which pod and address each awake session has")
	attested.MaxAge = 2 * identity.MaxLease
	days := keyValue(used, "Lullwake: what each session has used each day")
	// No session may have to wait for room to file its usage.
	days.Discard, days.MaxAge, days.Duplicates = jetstream.DiscardOld, settings.UsageRetention, minDuplicateWindow
	return []jetstream.StreamConfig{
		attested,
		keyValue(records, "Lullwake: one record per session"),
		keyValue(ledger, "Lullwake: one entry per event id"),
		keyValue(tickets, "Lullwake: each session's place in its tenant's quotas"),
		expiring(stream(events.DeadStream, events.DeadPrefix, "Lullwake: messages that are not usable events"), time.Hour),
		announced(expiring(stream(events.OutStream, events.OutPrefix, "Lullwake: states, output and results"), 2*time.Minute)),
		log(stream(ControlStream, events.ControlPrefix, "Lullwake: cancels and forced stops"), maxControlQueued),
		days,
		log(stream(events.InStream, events.InPrefix, "Lullwake: events for sessions"), settings.MaxQueued),
	}
}
