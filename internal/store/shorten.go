package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// A session that never closes never loses its ledger entries. So that they stay small, a result
// keeps its body only as long as the output stream keeps its own copy.

const (
	// shortenedKey is no entry's, since theirs have three tokens.
	shortenedKey = "shortened"
	// smallEntry is the size up to which an entry is left as it is.
	smallEntry = 2 << 10
	// keepWhole gives a result time to be published, however fast the output stream turns over.
	// keepCramped takes its place while the ledger is more than half full.
	keepWhole, keepCramped = time.Hour, time.Minute
	// saveEvery is how many entries the next pass may have to read again.
	saveEvery = 100
)

// shortened says up to which sequence the ledger has been gone through.
type shortened struct {
	record.Stamp
	Through uint64 `json:"through"`
}

// ShortenResults takes the bodies out of the large results that are older than all that the output
// stream holds, and returns how many there were. With dryRun it only counts.
func (s *Store) ShortenResults(ctx context.Context, now time.Time, dryRun bool) (count int, err error) {
	out, err := s.info(ctx, events.OutStream)
	if err != nil {
		return 0, err
	}
	entries, err := s.info(ctx, ledger.stream())
	if err != nil {
		return 0, err
	}
	before := now.Add(-keepWhole)
	if limit := entries.Config.MaxBytes; limit > 0 && entries.State.Bytes > uint64(limit/2) {
		before = now.Add(-keepCramped)
	}
	if state := out.State; state.Msgs > 0 && state.FirstTime.Before(before) {
		before = state.FirstTime
	}
	var mark shortened
	if err := s.load(ctx, ledger, shortenedKey, &mark); err != nil {
		return 0, err
	}
	for read := 1; ; read++ {
		msg, err := s.get(ctx, ledger.stream(), query{From: mark.Through + 1, Next: ledger.subject("*.*.*")})
		if msg == nil || !msg.Time.Before(before) {
			return count, err
		}
		if entry := settledIn(msg); entry != nil && bulky(msg, entry) {
			if count++; !dryRun {
				err = s.shorten(ctx, msg, entry)
			}
		}
		if err != nil && !errors.Is(err, ErrConflict) {
			return count, err
		}
		if mark.Through = msg.Sequence; read%saveEvery == 0 && !dryRun {
			if err := s.save(ctx, ledger, shortenedKey, &mark); err != nil {
				return count, err
			}
		}
	}
}

func (s *Store) shorten(ctx context.Context, msg *Message, entry *record.Entry) error {
	entry.Result = withoutBody(*entry.Result)
	return s.save(ctx, ledger, strings.TrimPrefix(msg.Subject, ledger.subject("")), entry)
}

// settledIn returns the entry in a message if it is settled and in a format that this release writes.
func settledIn(msg *Message) *record.Entry {
	entry := &record.Entry{Stamp: record.Stamp{Revision: msg.Sequence}}
	if json.Unmarshal(msg.Data, entry) != nil || entry.Version > formatVersion || entry.Result == nil {
		return nil
	}
	return entry
}

func bulky(msg *Message, entry *record.Entry) bool {
	r := entry.Result
	return len(msg.Data) > smallEntry && r.Message != bodyGone && (r.Stdout != nil || r.Bytes() != nil || r.Entries != nil || r.Reply != nil)
}

const bodyGone = "the work was done before; its output, content or reply is no longer kept"

func withoutBody(result events.Result) *events.Result {
	if result.Stdout != nil {
		result.StdoutOmitted += int64(len(*result.Stdout))
		result.StderrOmitted += int64(len(*cmp.Or(result.Stderr, new(""))))
		result.Stdout, result.Stderr, result.Truncated = new(""), new(""), new(true)
	}
	if result.Outcome == events.OutcomeOK && (result.Bytes() != nil || result.Entries != nil || result.Reply != nil) {
		// The body was the whole answer, and an ok without it would pass for an empty one.
		result.Outcome, result.Reason = events.OutcomeFailed, events.ReasonExpired
	}
	if len(result.Results) > 0 {
		result.Results, result.MainResult, result.ResultsOmitted = []events.Display{}, nil, result.ResultsOmitted+len(result.Results)
	}
	if result.Error != nil {
		result.Error = &events.CodeError{Name: result.Error.Name}
	}
	result.Content, result.Entries, result.Reply, result.Message = events.Content{}, nil, nil, bodyGone
	return &result
}
