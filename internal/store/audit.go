package store

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/lullwake/lullwake/internal/blob"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// Each message of an audit stream has a subject of its own, and is written by compare-and-set, so
// to write it again changes nothing. Its entries' texts are in a second message, which a purge deletes.

const (
	auditPrefix              = "lullwake.sys.audit."
	auditEntries, auditTexts = "entries", "texts"
	// noSession is the token of an entry that is about none. No session has that name.
	noSession = "~"

	// auditOnceIn is the time in which [Store.AuditOnce] makes one entry of many.
	auditOnceIn = time.Minute
)

var errAuditFull = errors.New("the tenant's audit record is full; there is room again as it expires, or once the operator raises --storage")

// auditMessage is the body of either kind.
type auditMessage struct {
	Version int                 `json:"version"`
	Entries []events.AuditEntry `json:"entries,omitempty"`
	Texts   []string            `json:"texts,omitempty"`
}

func auditSubject(tenant, kind, session, key string) string {
	if session == "" {
		session = noSession
	}
	return auditPrefix + tenant + "." + kind + "." + session + "." + key
}

// AuditKey names what has these parts.
func AuditKey(parts ...any) string {
	data, _ := json.Marshal(parts) // callers give only what encodes
	sum := sha256.Sum256(data)
	return fmt.Sprintf("%x", sum[:12])
}

// AuditNotes stores what a session's record has for the audit. It may be repeated.
func (s *Store) AuditNotes(ctx context.Context, tenant string, notes []record.Note) error {
	var brief []events.AuditEntry
	flush := func() error {
		if len(brief) == 0 {
			return nil
		}
		entries := brief
		brief = nil
		return s.addToAudit(ctx, tenant, AuditKey(entries), entries)
	}
	for _, note := range notes {
		if note.Lasting == "" && !inVain(note.AuditEntry) {
			brief = append(brief, note.AuditEntry)
			continue
		}
		// What is in a batch must not depend on an allowance, or a repeat would give it another key.
		err := flush()
		if err != nil {
			return err
		}
		if note.Lasting == "" {
			err = s.auditInVain(ctx, tenant, note.AuditEntry)
		} else {
			err = s.Audit(ctx, tenant, AuditKey(note.Lasting, note.Time), note.AuditEntry)
		}
		if err != nil {
			return err
		}
	}
	return flush()
}

// Audit stores an entry under a key. The first that has ended stands. It replaces one that is
// running, and takes its time and text.
func (s *Store) Audit(ctx context.Context, tenant, key string, entry events.AuditEntry) error {
	for {
		old, revision, err := s.Audited(ctx, tenant, entry.Session, key)
		switch {
		case err != nil:
			return err
		case revision == 0:
			return s.addToAudit(ctx, tenant, key, []events.AuditEntry{entry})
		case old.Outcome != events.OutcomeRunning || entry.Outcome == events.OutcomeRunning:
			return nil
		}
		ended, _ := splitTexts([]events.AuditEntry{entry})
		ended[0].Time = old.Time
		err = s.writeAudit(ctx, tenant, auditSubject(tenant, auditEntries, entry.Session, key), revision, auditMessage{Entries: ended})
		if !errors.Is(err, ErrConflict) {
			return err
		}
	}
}

// Audited returns the entry of a key, without its text. The revision is zero if there is none.
func (s *Store) Audited(ctx context.Context, tenant, session, key string) (entry events.AuditEntry, revision uint64, err error) {
	msg, err := s.getAudit(ctx, tenant, query{Last: auditSubject(tenant, auditEntries, session, key)})
	if msg == nil {
		return entry, 0, err
	}
	body, err := decodeAudit(msg)
	if len(body.Entries) > 0 {
		entry = body.Entries[0]
	}
	return entry, msg.Sequence, err
}

// AuditOnce is for what comes in floods, such as connections. Of the entries that are alike and come
// in one minute, it stores the first.
func (s *Store) AuditOnce(ctx context.Context, tenant string, entry events.AuditEntry) error {
	return s.auditOnce(ctx, tenant, likenessKey(tenant, entry), entry)
}

func likenessKey(tenant string, entry events.AuditEntry) string {
	entry.Time, entry.EndedAt, entry.Actor.Claimed = entry.Time.UTC().Truncate(auditOnceIn), time.Time{}, ""
	return AuditKey(tenant, entry)
}

func (s *Store) auditOnce(ctx context.Context, tenant, key string, entry events.AuditEntry) error {
	stored := s.audited.in(entry.Time)
	if _, ok := stored.Load(key); ok {
		return nil
	}
	err := s.addToAudit(ctx, tenant, key, []events.AuditEntry{entry})
	if err == nil {
		stored.Store(key, nil)
	}
	return err
}

// auditedKeys spares [Store.AuditOnce] the writes that would change nothing.
type auditedKeys struct {
	mu     sync.Mutex
	minute time.Time
	keys   *sync.Map
}

func (a *auditedKeys) in(now time.Time) *sync.Map {
	minute := now.Truncate(auditOnceIn)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.keys == nil || minute.After(a.minute) {
		a.minute, a.keys = minute, &sync.Map{}
	}
	return a.keys
}

// addToAudit stores entries of one session, unless the key has been used.
func (s *Store) addToAudit(ctx context.Context, tenant, key string, entries []events.AuditEntry) error {
	session := entries[0].Session
	entries, texts := splitTexts(entries)
	if slices.ContainsFunc(texts, func(text string) bool { return text != "" }) {
		err := s.writeAudit(ctx, tenant, auditSubject(tenant, auditTexts, session, key), 0, auditMessage{Texts: texts})
		if err != nil && !errors.Is(err, ErrConflict) {
			return err
		}
	}
	err := s.writeAudit(ctx, tenant, auditSubject(tenant, auditEntries, session, key), 0, auditMessage{Entries: entries})
	if errors.Is(err, ErrConflict) {
		return nil
	}
	return err
}

func splitTexts(given []events.AuditEntry) (entries []events.AuditEntry, texts []string) {
	for _, e := range given {
		e = record.Clipped(e)
		texts, e.Text, e.Actor = append(texts, e.Text), "", clipActor(e.Actor)
		entries = append(entries, e)
	}
	return entries, texts
}

func (s *Store) writeAudit(ctx context.Context, tenant, subject string, revision uint64, body auditMessage) error {
	body.Version = firstFormat
	data, err := events.Marshal(body)
	if err != nil {
		return err
	}
	write := func() error {
		_, err := s.publish(ctx, &nats.Msg{Subject: subject, Data: data}, jetstream.WithExpectLastSequencePerSubject(revision), jetstream.WithRetryAttempts(0))
		return err
	}
	if err = write(); errors.Is(err, jetstream.ErrNoStreamResponse) {
		// The tenant is new, or its stream has been deleted.
		if err = s.ensureAudit(ctx, tenant); err == nil {
			err = write()
		}
	}
	if hasCode(err, jetstream.JSErrCodeStreamWrongLastSequence, jetstream.JSErrCodeStreamWrongLastSequenceConstant) {
		return ErrConflict
	}
	if blob.Full(err) {
		return errAuditFull
	}
	return err
}

// getAudit takes a stream that has yet to be made for an empty one.
func (s *Store) getAudit(ctx context.Context, tenant string, q query) (*Message, error) {
	msg, err := s.get(ctx, AuditStream(tenant), q)
	if hasCode(err, jetstream.JSErrCodeStreamNotFound) {
		return nil, nil
	}
	return msg, err
}

// decodeAudit takes junk for a message with no entries.
func decodeAudit(msg *Message) (body auditMessage, err error) {
	err = json.Unmarshal(msg.Data, &body)
	switch {
	case body.Version > firstFormat:
		return auditMessage{}, fmt.Errorf("the audit record has format %d, and this release reads up to %d: %w", body.Version, firstFormat, ErrNewerFormat)
	case err != nil || body.Version != firstFormat:
		return auditMessage{}, nil
	}
	return body, nil
}
