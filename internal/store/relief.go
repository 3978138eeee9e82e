package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// relief is how far a tenant's ledger has been gone through, first to shorten results and then to
// forget ids.
type relief struct{ shortened, forgotten uint64 }

// relieve makes room in the ledger of a tenant that is near its budget, if that is over an eighth
// of it. Open sessions keep their ids for ever otherwise, and would lock the tenant out for good.
// Only entries older than the retention are touched.
func (m *Meter) relieve(ctx context.Context, tenant string, retention time.Duration) error {
	m.mu.Lock()
	b := m.budgets[tenant]
	excess := m.ledger.held[tenant] - min(b.Total/8, b.PartOf(m.ledger.limit/2))
	m.mu.Unlock()
	if excess <= 0 {
		return nil
	}
	at := m.relief[tenant]
	w := &ledgerWalk{
		store: m.store, tenant: tenant, age: cmp.Or(retention, record.Remembered), wanted: excess,
		began: time.Now(), sessions: map[string]*standing{},
	}
	defer func() {
		m.relief[tenant] = at
		// The tally would not see it, and the next round would free as much again.
		if m.ledger.tally.bytes != nil {
			m.ledger.tally.add(ledger.subject(tenant), -w.freed)
		}
	}()
	if ended, err := w.walk(ctx, &at.shortened, w.shorten); !ended {
		return err
	}
	ended, err := w.walk(ctx, &at.forgotten, w.forget)
	if ended {
		// Those that were passed over may be done with by the next time.
		at.forgotten = 0
	}
	return err
}

// ledgerWalk is one short round over a tenant's old entries.
type ledgerWalk struct {
	store         *Store
	tenant        string
	age           time.Duration
	wanted, freed int64
	began         time.Time
	sessions      map[string]*standing
}

// standing is what a session still needs of its entries.
type standing struct {
	keys []string
	// since is when its oldest unread event came, or now. That may be a duplicate, or be read again.
	since time.Time
}

// walk visits the entries that their sessions are done with, and reports whether it got to the last old one.
func (w *ledgerWalk) walk(ctx context.Context, through *uint64, visit func(context.Context, *Message, *record.Entry) error) (ended bool, err error) {
	for w.freed < w.wanted && time.Since(w.began) < tenseInterval {
		msg, err := w.store.get(ctx, ledger.stream(), query{From: *through + 1, Next: ledger.subject(w.tenant + ".*.*")})
		if msg == nil || w.began.Sub(msg.Time) < w.age {
			return err == nil, err
		}
		tokens := strings.Split(msg.Subject, ".")
		session, err := w.standing(ctx, tokens[len(tokens)-2])
		if err != nil {
			return false, err
		}
		if entry := settledIn(msg); entry != nil && session.since.Sub(entry.SettledAt) > w.age && !slices.Contains(session.keys, tokens[len(tokens)-1]) {
			if err := visit(ctx, msg, entry); err != nil && !errors.Is(err, ErrConflict) {
				return false, err
			}
		}
		*through = msg.Sequence
	}
	return false, nil
}

func (w *ledgerWalk) shorten(ctx context.Context, msg *Message, entry *record.Entry) error {
	if !bulky(msg, entry) {
		return nil
	}
	err := w.store.shorten(ctx, msg, entry)
	if err == nil {
		// The short one is counted as it is written.
		w.freed += int64(len(msg.Data))
	}
	return err
}

func (w *ledgerWalk) forget(ctx context.Context, msg *Message, entry *record.Entry) error {
	if events.TraitsOf(entry.Type).Replaces && !entry.Rejected() {
		// Taken for new, a duplicate would delete a workspace.
		return nil
	}
	err := w.store.purge(ctx, ledger.stream(), msg.Subject, msg.Sequence)
	if err == nil {
		w.freed += int64(len(msg.Subject)+len(msg.Data)) + recordOverhead
	}
	return err
}

func (w *ledgerWalk) standing(ctx context.Context, name string) (*standing, error) {
	if known := w.sessions[name]; known != nil {
		return known, nil
	}
	address := events.Address{Tenant: w.tenant, Session: name}
	r, err := w.store.Record(ctx, address)
	if errors.Is(err, ErrNewerFormat) {
		return &standing{}, nil
	} else if err != nil {
		return nil, err
	}
	session := &standing{since: w.began, keys: append(r.Unfinished, r.OpenedBy)}
	for _, stop := range r.Stops {
		session.keys = append(session.keys, stop.Key)
	}
	for _, owed := range r.Owed {
		session.keys = append(append(session.keys, owed.Key), owed.Others...)
	}
	for _, alarm := range r.Alarms {
		session.keys = append(session.keys, record.WorkKey(alarm.Source, alarm.ID))
	}
	for i, cursor := range []record.Cursor{r.Input, r.Control} {
		log, err := w.store.Log(ctx, i == 1)
		if err != nil {
			return nil, err
		}
		if cursor.Log != log.ID {
			cursor.Sequence = 0
		}
		unread, err := log.Next(ctx, address, cursor.Sequence+1)
		if err != nil {
			return nil, err
		}
		if unread != nil && unread.Time.Before(session.since) {
			session.since = unread.Time
		}
	}
	w.sessions[name] = session
	return session, nil
}

// heaviest reads a gauge, and names the tenant that has the most there if its stream is nearly full.
func (m *Meter) heaviest(ctx context.Context, g *gauge) (most string, crowded bool, err error) {
	if err := m.read(ctx, g); err != nil {
		return "", false, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for tenant, size := range g.held {
		if size > g.held[most] {
			most = tenant
		}
	}
	return most, g.limit > 0 && g.all > g.limit/4*3 && (events.Address{Tenant: most, Session: most}).Validate() == nil, nil
}

// thinDead halves the dead letters of whoever has the most, once their stream is nearly full. NATS
// would otherwise drop the oldest, whoever's they are.
func (m *Meter) thinDead(ctx context.Context) error {
	most, crowded, err := m.heaviest(ctx, m.dead)
	if !crowded {
		return err
	}
	filter := events.DeadPrefix + most + ".*"
	if events.DeadPrefix+most == unaddressed {
		filter = unaddressed
	}
	counts, err := m.store.counts(ctx, m.dead.stream, filter)
	if err != nil {
		return err
	}
	var letters uint64
	for _, count := range counts {
		letters += count
	}
	// The next reading must not go by what was there before.
	m.dead.tally = tally{}
	return m.store.purgeStream(ctx, m.dead.stream, jetstream.WithPurgeSubject(filter), jetstream.WithPurgeKeep(letters/2))
}
