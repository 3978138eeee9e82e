package store

import (
	"cmp"
	"maps"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lullwake/lullwake/pkg/events"
)

// Settings are what an operator may choose about the streams. What is not given, which is zero
// but for a retention, stays as the streams have it. New streams then get the default.
type Settings struct {
	Replicas int
	// Retention is how long output, dead letters and objects are kept. Zero is for ever, and
	// [KeepRetention] is not given.
	Retention time.Duration
	// AuditRetention and UsageRetention are the same for the audit record and for usage.
	AuditRetention, UsageRetention time.Duration
	// MaxQueued is how many events one session may hold before the stream refuses more.
	MaxQueued int64
	// Storage is how many bytes of JetStream's each replica may use. The default is a part of
	// what NATS allows.
	Storage int64
	// AckWait is how long the events that a killed ingest held wait for another.
	AckWait time.Duration
}

// KeepRetention is a [Settings.Retention] that is not given.
const KeepRetention = time.Duration(-1)

const (
	defaultRetention = 7 * 24 * time.Hour
	// defaultUsageRetention lets a month be compared with that of the year before.
	defaultUsageRetention = 400 * 24 * time.Hour
	defaultMaxQueued      = 10_000
)

// DefaultSettings returns settings that change no stream.
func DefaultSettings() Settings {
	return Settings{Retention: KeepRetention, AuditRetention: KeepRetention, UsageRetention: KeepRetention, AckWait: 10 * time.Second}
}

// completed returns the settings for new streams, which take after those that exist. Storage is
// zero if none of them knows it.
func (settings Settings) completed(existing []*jetstream.StreamInfo) Settings {
	for _, info := range existing {
		has := info.Config
		settings.Replicas = cmp.Or(settings.Replicas, has.Replicas)
		settings.Storage = cmp.Or(settings.Storage, StorageOf(has))
		if expires(has.Name) && settings.Retention == KeepRetention {
			settings.Retention = has.MaxAge
		}
		if has.Name == used.stream() && settings.UsageRetention == KeepRetention {
			settings.UsageRetention = has.MaxAge
		}
	}
	if settings.UsageRetention == KeepRetention {
		settings.UsageRetention = defaultUsageRetention
	}
	if settings.Retention == KeepRetention {
		settings.Retention = defaultRetention
	}
	settings.Replicas, settings.MaxQueued = cmp.Or(settings.Replicas, 1), cmp.Or(settings.MaxQueued, defaultMaxQueued)
	return settings
}

func expires(stream string) bool { return stream == events.OutStream || stream == events.DeadStream }

// revised returns a stream's config with the settings that are given, and with what Lullwake's
// promises depend on. All else stays as the operator left it.
func (settings Settings) revised(old, wanted jetstream.StreamConfig) jetstream.StreamConfig {
	config := old
	config.Storage, config.Retention, config.RePublish = wanted.Storage, wanted.Retention, wanted.RePublish
	config.Discard, config.DiscardNewPerSubject = wanted.Discard, wanted.DiscardNewPerSubject
	config.MaxMsgs, config.MaxMsgSize = wanted.MaxMsgs, wanted.MaxMsgSize
	config.AllowRollup, config.DenyDelete = old.AllowRollup || wanted.AllowRollup, old.DenyDelete || wanted.DenyDelete
	if !Gated(old) {
		config.Subjects = wanted.Subjects
	}
	config.Replicas = cmp.Or(settings.Replicas, old.Replicas)
	if !expires(old.Name) || settings.Retention != KeepRetention {
		config.MaxAge, config.Duplicates = wanted.MaxAge, wanted.Duplicates
	}
	if old.Name != events.InStream || settings.MaxQueued > 0 || old.MaxMsgsPerSubject <= 0 {
		config.MaxMsgsPerSubject = wanted.MaxMsgsPerSubject
	}
	if settings.Storage > 0 || old.MaxBytes <= 0 {
		config.MaxBytes = wanted.MaxBytes + numberIn(old.Metadata, extraKey)
	}
	if settings.Storage > 0 || StorageOf(old) == 0 {
		config.Metadata = withMetadata(old.Metadata, storageKey, wanted.Metadata[storageKey])
	}
	if retention := wanted.Metadata[auditRetentionKey]; retention != "" {
		config.Metadata = withMetadata(config.Metadata, auditRetentionKey, retention)
	}
	return config
}

// withMetadata returns a copy with a key set, or without it if the value is empty.
func withMetadata(metadata map[string]string, key, value string) map[string]string {
	changed := map[string]string{}
	maps.Copy(changed, metadata)
	if changed[key] = value; value == "" {
		delete(changed, key)
	}
	return changed
}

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
