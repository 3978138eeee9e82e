package reaper

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
)

// backlog is what a session has in one log, as its record sees it.
type backlog struct {
	log *store.Log
	// settled is the sequence to trim through, or zero if there is nothing to trim.
	settled uint64
	unread  bool
}

// backlogs looks the logs up anew, since a cursor means nothing in a stream that was made again.
func (p *pass) backlogs(ctx context.Context, address events.Address, rec *record.Record) (both [2]backlog, err error) {
	for i, cursor := range []record.Cursor{rec.Input, rec.Control} {
		log, err := p.Store.Log(ctx, i == 1)
		if err != nil {
			return both, err
		}
		first, last, err := log.Span(ctx, address)
		if err != nil {
			return both, err
		}
		if cursor.Log != log.ID {
			cursor.Sequence = 0
		}
		both[i] = backlog{log: log, unread: last > cursor.Sequence}
		if first <= cursor.Sequence {
			both[i].settled = min(last, cursor.Sequence)
		}
	}
	return both, nil
}

// trimLogs deletes the session's settled messages, and reports whether it has others.
func (p *pass) trimLogs(ctx context.Context, address events.Address, rec *record.Record) (unread bool, err error) {
	both, err := p.backlogs(ctx, address, rec)
	for i, name := range []string{"input", "control messages"} {
		b := both[i]
		unread = unread || b.unread
		if b.settled > 0 && err == nil {
			finding := Finding{Trim, fmt.Sprintf("the %s of %s", name, address), fmt.Sprintf("all is settled up to sequence %d", b.settled)}
			err = p.do(finding, func() error { return b.log.Trim(ctx, address, b.settled) })
		}
	}
	return unread, err
}

// horizon is the time before which nothing has to be remembered.
func (p *pass) horizon() time.Time { return p.Now.Add(-record.Remembered) }

// expired reports whether a session was closed and purged long enough ago, or was never opened.
func (p *pass) expired(rec *record.Record) bool {
	return !rec.Open && rec.ChangedAt.Before(p.horizon()) && !slices.ContainsFunc(rec.Closes, p.horizon().Before)
}

// trimLedger deletes the entries from before the last close that is past remembering.
func (p *pass) trimLedger(ctx context.Context, address events.Address, rec *record.Record) error {
	var before time.Time
	for _, closed := range rec.Closes {
		if closed.Before(p.horizon()) {
			before = closed
		}
	}
	why := "a close at " + stamp(before)
	if rec.Incarnation == 0 {
		// A name that is only ever refused has no close to count from.
		before, why = p.horizon(), stamp(p.horizon())+", and the session was never opened"
	}
	if before.IsZero() || len(rec.Owed) > 0 {
		return nil
	}
	count, through, err := p.Store.EntriesBy(ctx, address, before)
	if count == 0 || err != nil {
		return err
	}
	finding := Finding{Trim, "the ledger of " + address.String(), fmt.Sprintf("%d of its ids are from before %s", count, why)}
	return p.do(finding, func() error { return p.Store.ForgetEntries(ctx, address, through) })
}

func (p *pass) shortenResults(ctx context.Context) error {
	count, err := p.Store.ShortenResults(ctx, p.Now, p.DryRun)
	if count > 0 {
		p.report(Finding{Trim, fmt.Sprintf("%d results in the ledger", count), "the output stream no longer holds them either"})
	}
	return err
}

// forget deletes an expired session's ledger and record, after which its name counts as new.
//
// It reads everything again, the ledger's end first: whatever a racing event writes then lies
// beyond what is deleted. The record goes last, because it alone says that the logs' messages are
// settled, that the ledger's entries exist and that a sandbox may be deleted.
func (p *pass) forget(ctx context.Context, address events.Address) (forgotten bool, err error) {
	end, err := p.Store.LedgerEnd(ctx)
	if err != nil {
		return false, err
	}
	rec, err := p.Store.Record(ctx, address)
	if err != nil || !p.expired(rec) || len(p.sandboxes[address]) > 0 {
		return false, err
	}
	why := "it was closed at " + stamp(rec.ChangedAt)
	if rec.Incarnation == 0 {
		written, err := p.Store.WrittenAt(ctx, address)
		if written.IsZero() || !written.Before(p.horizon()) {
			return false, err
		}
		why = "it was never opened, and was last heard of at " + stamp(written)
	} else if !p.searched[rec.Namespace] && !p.retired[rec.Namespace] {
		return false, nil
	}
	both, err := p.backlogs(ctx, address, rec)
	if err != nil {
		return false, err
	}
	ticket, err := p.Store.HoldsTicket(ctx, address)
	// A dry run has left the settled messages that a real one would have trimmed by now.
	untrimmed := both[0].settled+both[1].settled > 0 && !p.DryRun
	if err != nil || untrimmed || need(rec, both[0].unread || both[1].unread, ticket) != "" {
		return false, err
	}
	return true, p.do(Finding{Forget, "session " + address.String(), why}, func() error {
		if err := p.Store.ForgetEntries(ctx, address, end); err != nil {
			return err
		}
		return p.Store.ForgetRecord(ctx, address, rec)
	})
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
