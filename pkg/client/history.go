package client

import (
	"context"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/pkg/events"
)

// HistoryQuery picks a page of a session's history. The zero value picks the latest.
type HistoryQuery struct {
	// Before is the Next of the page before.
	Before uint64
	// After is the Latest of an earlier answer, and leaves out what had ended by then.
	After uint64
	// Limit is how many that have ended to return: 50 if zero, and at most 200.
	Limit int
}

// History returns what the session runs, has queued and has done, without waking it. It leaves out
// input, listings of processes and passive events. It may fail with [ErrNotFound].
func (s *Session) History(ctx context.Context, query HistoryQuery) (events.History, error) {
	return askAbout[events.History](ctx, s, api.HistorySubject(s.address), api.HistoryRequest(query))
}
