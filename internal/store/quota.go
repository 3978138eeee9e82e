package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// Line is the sessions of a tenant that hold or want a slot of one of its quotas.
//
// Each has a ticket, and the stream orders tickets. With a quota of n, the first n in line hold
// the slots. Nobody can come to be ahead of a ticket once it exists, so a session that has a slot
// keeps it, those without are served in order, and workers never contend for a shared counter.
type Line string

// The lines.
const (
	OpenLine  Line = "open"
	AwakeLine Line = "awake"
)

func (l Line) prefix(tenant string) string { return tenant + "." + string(l) + "." }

// Ticket is a session's place in a line.
type Ticket struct {
	record.Stamp
	store   *Store
	line    Line
	address events.Address
	// behind are sessions seen to have later tickets, up to the sequence searched.
	behind   map[string]bool
	searched uint64
}

// Join returns the session's ticket, which it takes unless it has one.
func (s *Store) Join(ctx context.Context, line Line, address events.Address) (*Ticket, error) {
	t := &Ticket{store: s, line: line, address: address, behind: map[string]bool{}}
	key := line.prefix(address.Tenant) + address.Session
	err := s.load(ctx, tickets, key, t)
	if err == nil && t.Version == 0 {
		err = s.save(ctx, tickets, key, t)
	}
	t.searched = t.Revision
	return t, err
}

// Leave gives up the session's ticket, if it has one. It calls confirm between finding the ticket
// and deleting that very one, so that a caller who has been superseded cannot hit a later ticket.
func (s *Store) Leave(ctx context.Context, line Line, address events.Address, confirm func(context.Context) error) error {
	msg, err := s.get(ctx, tickets.stream(), query{Last: tickets.subject(line.prefix(address.Tenant) + address.Session)})
	if err != nil || msg == nil {
		return err
	}
	if err := confirm(ctx); err != nil {
		return err
	}
	stream, err := s.stream(ctx, tickets.stream())
	if err != nil {
		return err
	}
	if err := stream.DeleteMsg(undated{ctx}, msg.Sequence); err != nil {
		return fmt.Errorf("leave the line of %s sessions: %w", line, err)
	}
	return nil
}

var errTicketGone = errors.New("the session's quota ticket is gone")

// Ahead returns the sessions with earlier tickets. It may include one that has just left, and
// never misses one.
func (t *Ticket) Ahead(ctx context.Context) (ahead []string, err error) {
	prefix := tickets.subject(t.line.prefix(t.address.Tenant))
	all, err := t.store.counts(ctx, tickets.stream(), prefix+"*")
	if err != nil {
		return nil, err
	}
	// Those behind are usually few, and need reading only once.
	for {
		msg, err := t.store.get(ctx, tickets.stream(), query{From: t.searched + 1, Next: prefix + "*"})
		if err != nil {
			return nil, err
		}
		if msg == nil {
			break
		}
		t.behind[msg.Subject[len(prefix):]], t.searched = true, msg.Sequence
	}
	err = errTicketGone
	for subject := range all {
		if name := subject[len(prefix):]; name == t.address.Session && !t.behind[name] {
			err = nil
		} else if !t.behind[name] {
			ahead = append(ahead, name)
		}
	}
	return ahead, err
}
