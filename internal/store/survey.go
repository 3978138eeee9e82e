package store

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lullwake/lullwake/pkg/events"
)

// subjectsPerPage is the most that NATS lists in answer to one request.
const subjectsPerPage = 100_000

// counts returns how many messages each of a stream's subjects that match a filter holds.
func (s *Store) counts(ctx context.Context, name, filter string) (map[string]uint64, error) {
	stream, err := s.stream(ctx, name)
	if err != nil {
		return nil, err
	}
	pages := 1 + stream.CachedInfo().State.NumSubjects/subjectsPerPage
	ctx, cancel := context.WithTimeout(ctx, time.Duration(pages)*requestTimeout)
	defer cancel()
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(filter))
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", name, err)
	}
	return info.State.Subjects, nil
}

// owners returns the sessions that a bucket's keys name by their first and last tokens.
func (s *Store) owners(ctx context.Context, b bucket, keys string) (owners []events.Address, err error) {
	counts, err := s.counts(ctx, b.stream(), b.subject(keys))
	for subject := range counts {
		tokens := strings.Split(strings.TrimPrefix(subject, b.subject("")), ".")
		if address := (events.Address{Tenant: tokens[0], Session: tokens[len(tokens)-1]}); len(tokens) > 1 && address.Validate() == nil {
			owners = append(owners, address)
		}
	}
	return owners, err
}

// Recorded returns the sessions of all tenants that have a record.
func (s *Store) Recorded(ctx context.Context) ([]events.Address, error) {
	return s.owners(ctx, records, "*.*")
}

// Ticketed returns the session of each quota ticket.
func (s *Store) Ticketed(ctx context.Context) ([]events.Address, error) {
	return s.owners(ctx, tickets, ">")
}

// InLine returns the tenant's sessions that are in a line.
func (s *Store) InLine(ctx context.Context, line Line, tenant string) ([]events.Address, error) {
	return s.owners(ctx, tickets, line.prefix(tenant)+"*")
}

// HoldsTicket reports whether the session is in any line.
func (s *Store) HoldsTicket(ctx context.Context, address events.Address) (bool, error) {
	for _, line := range []Line{OpenLine, AwakeLine} {
		msg, err := s.get(ctx, tickets.stream(), query{Last: tickets.subject(line.prefix(address.Tenant) + address.Session)})
		if err != nil || msg != nil {
			return msg != nil, err
		}
	}
	return false, nil
}

// WrittenAt returns when the session's record was last written, or zero if it has none.
func (s *Store) WrittenAt(ctx context.Context, address events.Address) (time.Time, error) {
	msg, err := s.get(ctx, records.stream(), query{Last: records.subject(recordKey(address))})
	if msg == nil {
		return time.Time{}, err
	}
	return msg.Time, nil
}

// Subjects returns those that hold a message. Producers choose them, so not all name a session.
func (l *Log) Subjects(ctx context.Context) ([]string, error) {
	counts, err := l.store.counts(ctx, l.name, ">")
	return slices.Collect(maps.Keys(counts)), err
}

// Span returns the sequences of the session's first and last messages, or zeros.
func (l *Log) Span(ctx context.Context, address events.Address) (first, last uint64, err error) {
	oldest, err := l.Next(ctx, address, 1)
	if oldest == nil {
		return 0, 0, err
	}
	newest, err := l.store.get(ctx, l.name, query{Last: l.subject(address)})
	if newest == nil {
		return 0, 0, err
	}
	return oldest.Sequence, newest.Sequence, nil
}
