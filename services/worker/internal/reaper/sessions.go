package reaper

import (
	"context"
	"errors"
	"time"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// rouseGap spreads the load when Temporal has lost every workflow at once.
const rouseGap = 20 * time.Millisecond

// tend does all that one session needs. For a healthy sleeper that is one read.
func (p *pass) tend(ctx context.Context, address events.Address) error {
	rec, err := p.Store.Record(ctx, address)
	if err != nil {
		return err
	}
	missing := p.account(ctx, address, rec)

	seen := p.sessions[address]
	var unread bool
	var trimErr error
	if seen.messages {
		unread, trimErr = p.trimLogs(ctx, address, rec)
	}
	why := need(rec, unread, seen.ticket)
	if why != "" {
		err = p.rouse(ctx, address, why, !unread && p.resting(rec))
	} else if trimErr == nil && p.expired(rec) {
		if forgotten, err := p.forget(ctx, address); forgotten || err != nil {
			return err
		}
	}
	if missing {
		err = errors.Join(err, p.notify(ctx, address, rec))
	}
	return errors.Join(trimErr, err, p.trimLedger(ctx, address, rec))
}

// need says why a session must have a workflow, or is empty.
func need(rec *record.Record, unread, ticket bool) string {
	switch {
	case rec.Open:
		return "it is open"
	case unread:
		return "it has unread events"
	case ticket:
		return "it holds a quota ticket"
	case rec.Unpublished || len(rec.Owed)+len(rec.Purges)+len(rec.Notes) > 0:
		return "it has answers to send"
	case !rec.Usage.Empty():
		return "it has usage to file"
	}
	return ""
}

// resting reports whether a session is asleep and no timer of its workflow is overdue.
func (p *pass) resting(rec *record.Record) bool {
	due := record.Earliest(rec.LifetimeEnd(), rec.ReadBy(), rec.AmendAt, rec.AlarmAt())
	return rec.Change.State == events.StateSuspended && !rec.Closing() && (due.IsZero() || due.After(p.Now))
}

// rouse starts a workflow for a session that has none. The list of workflows can be wrong either
// way and for good, so it is believed only of a session that has nothing to do yet.
func (p *pass) rouse(ctx context.Context, address events.Address, why string, resting bool) error {
	if resting && p.listed[address] {
		return nil
	}
	if running, err := p.Workflows.Running(ctx, address); running || err != nil {
		return err
	}
	return p.do(Finding{Rouse, "session " + address.String(), why + " and has no workflow"}, func() error {
		defer time.Sleep(rouseGap)
		return p.Workflows.Rouse(ctx, address)
	})
}
