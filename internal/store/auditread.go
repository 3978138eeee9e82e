package store

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lullwake/lullwake/pkg/events"
)

const (
	// A page ends after so many messages, however few of their entries were picked.
	auditMessagesPerPage = 500
	// auditSkew is how far the clock that dated an entry may be ahead of NATS's.
	auditSkew = time.Minute
)

// auditReading is the reading of one page.
type auditReading struct {
	store  *Store
	tenant string
	events.AuditFilter
	after events.AuditCursor
}

// AuditPage returns up to limit entries. next is empty if there are no more, and otherwise the
// After of the next page. The filter must have been checked.
func (s *Store) AuditPage(ctx context.Context, tenant string, filter events.AuditFilter, limit int) (page []events.AuditEntry, next string, err error) {
	r := auditReading{store: s, tenant: tenant, AuditFilter: filter}
	r.after, _ = events.ParseAuditCursor(filter.After)
	messages, err := r.messages(ctx)
	if err != nil {
		return nil, "", err
	}
	read, room := 0, s.conn.MaxPayload()/2
	for msg, err := range messages {
		if hasCode(err, jetstream.JSErrCodeStreamNotFound) || err == nil && !r.OldestFirst && r.tooOld(msg) {
			break
		} else if err != nil {
			return nil, "", err
		}
		entries, err := r.pick(ctx, msg)
		if err != nil {
			return nil, "", err
		}
		for _, entry := range entries {
			encoded, _ := events.Marshal(entry) // it has just been decoded
			if page, room = append(page, entry), room-int64(len(encoded)); len(page) == limit || room < 0 {
				return page, entry.Cursor, nil
			}
		}
		if read++; read == auditMessagesPerPage {
			passed := events.AuditCursor{Sequence: msg.Sequence}
			if r.OldestFirst {
				passed.Index = math.MaxInt32
			}
			return page, passed.String(), nil
		}
	}
	return page, "", nil
}

// tooOld goes by the fact that nothing is recorded before it is asked for.
func (r auditReading) tooOld(msg *Message) bool { return msg.Time.Add(auditSkew).Before(r.Since) }

// messages begin with that of the cursor.
func (r auditReading) messages(ctx context.Context) (iter.Seq2[*Message, error], error) {
	stream, subjects := AuditStream(r.tenant), auditSubject(r.tenant, auditEntries, cmp.Or(r.Session, "*"), "*")
	switch from := r.after.Sequence; {
	case !r.OldestFirst && from == 0:
		return r.store.backwards(ctx, stream, subjects, 0, 0), nil
	case !r.OldestFirst:
		return r.store.backwards(ctx, stream, subjects, 0, from+1), nil
	case from > 0 || r.Since.IsZero():
		return r.store.forwards(ctx, stream, subjects, from), nil
	}
	newest, err := r.store.getAudit(ctx, r.tenant, query{Last: subjects})
	low, high := uint64(1), cmp.Or(newest, &Message{}).Sequence+1
	for low < high && err == nil {
		middle := low + (high-low)/2
		var msg *Message
		if msg, err = r.store.getAudit(ctx, r.tenant, query{From: middle, Next: subjects}); msg != nil && r.tooOld(msg) {
			low = msg.Sequence + 1
		} else {
			high = middle
		}
	}
	return r.store.forwards(ctx, stream, subjects, low), err
}

// pick returns a message's entries that match and lie beyond the cursor, with their texts.
func (r auditReading) pick(ctx context.Context, msg *Message) (picked []events.AuditEntry, err error) {
	body, err := decodeAudit(msg)
	var texts *auditMessage
	for i, entry := range body.Entries {
		passed := msg.Sequence == r.after.Sequence && (i == r.after.Index || i < r.after.Index == r.OldestFirst)
		if passed || !r.Matches(entry) {
			continue
		}
		if texts == nil {
			if texts, err = r.textsOf(ctx, msg); err != nil {
				return nil, err
			}
		}
		if entry.Cursor = (events.AuditCursor{Sequence: msg.Sequence, Index: i}).String(); i < len(texts.Texts) {
			entry.Text = texts.Texts[i]
		}
		picked = append(picked, entry)
	}
	if !r.OldestFirst {
		slices.Reverse(picked)
	}
	return picked, err
}

func (r auditReading) textsOf(ctx context.Context, entries *Message) (*auditMessage, error) {
	own := auditPrefix + r.tenant + "."
	msg, err := r.store.getAudit(ctx, r.tenant, query{Last: own + auditTexts + strings.TrimPrefix(entries.Subject, own+auditEntries)})
	if msg == nil {
		return &auditMessage{}, err
	}
	body, err := decodeAudit(msg)
	return &body, err
}
