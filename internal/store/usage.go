package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/usage"
	"github.com/lullwake/lullwake/pkg/events"
)

// A key of the bucket of usage is a tenant, a month, a day of it, a session and the hash of its labels.
const monthLayout, dayLayout = "200601", "200601.02"

type storedDay struct {
	record.Stamp
	usage.Day
}

func dayKey(tenant string, key usage.Key) string {
	return strings.Join([]string{tenant, time.UnixMilli(key.Start).UTC().Format(dayLayout), key.Session, key.Labels}, ".")
}

func allDays(tenant string) string { return tenant + ".*.*.*.*" }

// thinnedKey exists while the tenant lacks days that are within the retention.
func thinnedKey(tenant string) string { return tenant + ".thinned" }

// FileUsage adds each day to the one that is stored, unless that has it.
func (s *Store) FileUsage(ctx context.Context, address events.Address, days []usage.Day) error {
	for _, day := range days {
		var stored storedDay
		key := dayKey(address.Tenant, day.Key(address.Session))
		err := s.load(ctx, used, key, &stored)
		if err == nil && stored.Add(day) {
			err = s.save(ctx, used, key, &stored)
		}
		if err != nil {
			return fmt.Errorf("file usage: %w", err)
		}
	}
	return nil
}

// ReadUsage shows visit each stored day that a complete query may need, once, and perhaps others.
func (s *Store) ReadUsage(ctx context.Context, tenant string, q events.UsageQuery, visit func(usage.Key, usage.Day) error) (keptSince time.Time, err error) {
	info, err := s.info(ctx, used.stream())
	if err != nil {
		return keptSince, err
	}
	for _, filter := range dayFilters(tenant, q) {
		if err := s.readDays(ctx, filter, info.State.LastSeq, visit); err != nil {
			return keptSince, err
		}
	}
	if info.Config.MaxAge > 0 {
		keptSince = time.Now().Add(-info.Config.MaxAge)
	}
	// Days go in the order of their last writes, so all that was used since the first of those is kept.
	if mark, err := s.get(ctx, used.stream(), query{Last: used.subject(thinnedKey(tenant))}); mark == nil {
		return keptSince, err
	}
	first, err := s.get(ctx, used.stream(), query{From: 1, Next: used.subject(tenant + ".>")})
	if first != nil {
		keptSince = first.Time
	}
	return keptSince, err
}

// dayFilters cover the query's days with a few filters that do not overlap.
func dayFilters(tenant string, q events.UsageQuery) (filters []string) {
	const day, fewDays, fewMonths = 24 * time.Hour, 8 * 24 * time.Hour, 400 * 24 * time.Hour
	layout, rest, length := dayLayout, ".*.*", q.To.Sub(q.From)
	switch {
	case q.Session != "":
		return []string{tenant + ".*.*." + q.Session + ".*"}
	case length > fewMonths:
		return []string{allDays(tenant)}
	case length > fewDays:
		layout, rest = monthLayout, ".*.*.*"
	}
	for t := q.From.Truncate(day); t.Before(q.To); t = t.Add(day) {
		filters = append(filters, tenant+"."+t.Format(layout)+rest)
	}
	return slices.Compact(filters)
}

func (s *Store) readDays(ctx context.Context, filter string, end uint64, visit func(usage.Key, usage.Day) error) error {
	first, err := s.get(ctx, used.stream(), query{From: 1, Next: used.subject(filter)})
	if first == nil {
		return err
	}
	seen, through := map[string]bool{}, first.Sequence-1
	once := func(row Row) error {
		switch through = row.Revision; {
		case seen[row.Key] && row.Revision <= end:
			return errors.New("a replica of the usage was behind")
		case seen[row.Key]:
			// What it has gained meanwhile was still in its session's record.
			return nil
		}
		seen[row.Key] = true
		var stored storedDay
		if err := used.decode(row, &stored); err != nil {
			return err
		}
		tokens := strings.Split(row.Key, ".")
		return visit(usage.Key{Start: stored.Start, Session: tokens[3], Labels: tokens[4]}, stored.Day)
	}
	which := after(through)
	which.FilterSubject = used.subject(filter)
	if err := s.scanRows(ctx, used, which, once); err != nil {
		return err
	}
	return s.readOn(ctx, used, filter, through, end, once)
}

// thinUsage deletes the oldest quarter of the days of whoever has the most, once their bucket is nearly
// full. NATS would otherwise drop the oldest, whoever's they are.
func (m *Meter) thinUsage(ctx context.Context) error {
	tenant, crowded, err := m.heaviest(ctx, m.usage)
	if !crowded {
		return err
	}
	filter := used.subject(allDays(tenant))
	counts, err := m.store.counts(ctx, used.stream(), filter)
	if err != nil {
		return err
	}
	if _, err := m.store.publish(ctx, &nats.Msg{Subject: used.subject(thinnedKey(tenant))}); err != nil {
		return err
	}
	zerolog.Ctx(ctx).Warn().Str("tenant", tenant).Msg("deleting a tenant's oldest usage for want of room; raise --storage to keep more")
	m.usage.tally = tally{}
	return m.store.purgeStream(ctx, used.stream(), jetstream.WithPurgeSubject(filter), jetstream.WithPurgeKeep(uint64(len(counts)*3/4)))
}
