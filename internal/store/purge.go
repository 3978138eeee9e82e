package store

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/internal/blob"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// Purge erases what NATS holds of a closed session, but for its record, its logs and its snapshots.
// The caller must be the session's task. It returns the names of the objects that other sessions use too.
// Each step can be repeated, and none destroys what a later one needs in order to find something.
func (s *Store) Purge(ctx context.Context, address events.Address) (shared []string, err error) {
	if shared, err = s.purgeObjects(ctx, address); err != nil {
		return nil, err
	}
	if err := s.blankEntries(ctx, address); err != nil {
		return nil, err
	}
	for stream, subject := range map[string]string{
		events.OutStream:            address.OutFilter(),
		events.DeadStream:           address.DeadSubject(),
		AuditStream(address.Tenant): auditSubject(address.Tenant, auditTexts, address.Session, "*"),
	} {
		if err := s.purgeStream(ctx, stream, jetstream.WithPurgeSubject(subject)); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
			return nil, err
		}
	}
	return shared, errors.Join(s.ForgetLinks(ctx, address), s.ForgetWatchers(ctx, address))
}

// blankEntries leaves of each entry what a late duplicate needs.
func (s *Store) blankEntries(ctx context.Context, address events.Address) error {
	end, err := s.LedgerEnd(ctx)
	if err != nil {
		return err
	}
	writes, writing := errgroup.WithContext(ctx)
	writes.SetLimit(erasingAtOnce)
	for msg, err := range s.forwards(writing, ledger.stream(), entriesOf(address), 1) {
		if err != nil {
			return cmp.Or(writes.Wait(), err)
		}
		if msg.Sequence > end {
			break
		}
		writes.Go(func() error { return s.blankEntry(writing, msg) })
	}
	return writes.Wait()
}

func (s *Store) blankEntry(ctx context.Context, msg *Message) error {
	key := strings.TrimPrefix(msg.Subject, ledger.subject(""))
	entry := record.Entry{Stamp: record.Stamp{Revision: msg.Sequence}}
	switch err := json.Unmarshal(msg.Data, &entry); {
	case entry.Version > formatVersion:
		return s.load(ctx, ledger, key, &entry)
	case err != nil || !entry.Exists():
		// It is junk, which stops no duplicate.
		return s.purge(ctx, ledger.stream(), msg.Subject, msg.Sequence)
	case entry.Type == events.TypeSessionPurge && entry.Result == nil:
		return nil
	}
	if blank := entry.Blank(msg.Time); !reflect.DeepEqual(blank, entry) {
		return s.save(ctx, ledger, key, &blank)
	}
	return nil
}

// purgeObjects deletes those that were put for the session, and those that only its events name.
func (s *Store) purgeObjects(ctx context.Context, address events.Address) (shared []string, err error) {
	stream := blob.Stream(address.Tenant)
	entries, chunks := blob.Bucket{Tenant: address.Tenant}.Subjects()
	subjects, err := s.counts(ctx, stream, chunks+"*")
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	named, err := s.objectsNamed(ctx, address)
	if err != nil {
		return nil, err
	}
	// An object's entry comes after its chunks, which could not be found without it.
	var doomed []string
	for subject := range subjects {
		if blob.IsFor(strings.TrimPrefix(subject, chunks), address.Session) {
			doomed = append(doomed, subject)
		}
	}
	brought := map[string][]string{}
	for msg, err := range s.forwards(ctx, stream, entries+"*", 1) {
		var info jetstream.ObjectInfo
		// A tenant writes these itself, and an ID must not be a wildcard.
		switch {
		case err != nil:
			return nil, err
		case json.Unmarshal(msg.Data, &info) != nil || strings.ContainsAny(info.NUID+msg.Subject, "*> "):
		case blob.IsFor(info.NUID, address.Session):
			doomed = append(doomed, chunks+info.NUID, msg.Subject)
		case (named[info.Name] || isUnmarkedResult(info.Name, address.Session)) && !info.Deleted:
			brought[info.Name] = []string{chunks + info.NUID, msg.Subject}
		}
	}
	if shared, err = s.namedElsewhere(ctx, address, slices.Sorted(maps.Keys(brought))); err != nil {
		return nil, err
	}
	for name, subjects := range brought {
		if !slices.Contains(shared, name) {
			doomed = append(doomed, subjects...)
		}
	}
	for _, subject := range doomed {
		if err := s.purgeStream(ctx, stream, jetstream.WithPurgeSubject(subject)); err != nil {
			return nil, err
		}
	}
	return shared, nil
}

// resultName is the end of the name that a worker gives an object: a work's key and a fence.
var resultName = regexp.MustCompile(`^[0-9a-f]{32}-[0-9]+$`)

// isUnmarkedResult finds what a release without marks has stored. A producer may use a session's name as a folder too.
func isUnmarkedResult(name, session string) bool {
	rest, under := strings.CutPrefix(name, session+"/")
	return under && resultName.MatchString(rest)
}

func (s *Store) objectsNamed(ctx context.Context, address events.Address) (map[string]bool, error) {
	named := map[string]bool{}
	for msg, err := range s.forwards(ctx, ledger.stream(), entriesOf(address), 1) {
		if err != nil {
			return nil, err
		}
		var entry record.Entry
		if json.Unmarshal(msg.Data, &entry) == nil && entry.Object != "" {
			named[entry.Object] = true
		}
	}
	return named, nil
}

// namedElsewhere returns those of some objects that an event or a result of another session names.
// It reads all of the tenant's, but only for a producer that stores objects itself and leaves them there.
func (s *Store) namedElsewhere(ctx context.Context, address events.Address, names []string) (shared []string, err error) {
	note := func(object *events.Object) {
		if object != nil && slices.Contains(names, object.Name) && !slices.Contains(shared, object.Name) {
			shared = append(shared, object.Name)
		}
	}
	// An event goes from its log to the ledger, so it is looked for in that order.
	for _, where := range [][2]string{
		{events.InStream, events.InPrefix + address.Tenant + ".*"},
		{ControlStream, events.ControlPrefix + address.Tenant + ".*"},
		{ledger.stream(), ledger.subject(address.Tenant + ".*.*")},
	} {
		if len(shared) == len(names) {
			break
		}
		for msg, err := range s.forwards(ctx, where[0], where[1], 1) {
			if err != nil {
				return nil, err
			}
			var entry record.Entry
			switch {
			case strings.Split(msg.Subject, ".")[3] == address.Session:
			case where[0] != ledger.stream():
				if _, e, err := EventIn(msg); err == nil {
					note(events.ObjectOf(events.Parse(e).Request))
				}
			case bytes.Contains(msg.Data, []byte(`bject"`)) && json.Unmarshal(msg.Data, &entry) == nil:
				note(&events.Object{Name: entry.Object})
				if entry.Result != nil {
					note(entry.Result.Object)
					note(entry.Result.ResultsObject)
				}
			}
		}
	}
	slices.Sort(shared)
	return shared, nil
}
