package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// ErrNoLetter means that a dead letter has expired, has been replayed, or never was.
var ErrNoLetter = errors.New("no such dead letter")

// Letter is a dead letter. Its Sequence and Time are those in the dead-letter stream, and its
// Subject, Header and Data are the producer's.
type Letter struct {
	Message
	// Address is zero if the subject names no session.
	Address events.Address
	Cause   string
}

// Name is unique even among the letters of a stream that was made again.
func (l *Letter) Name() string { return fmt.Sprintf("dead-%d-%d", l.Sequence, l.Time.UnixNano()) }

// Letters is the dead-letter stream, as an operator uses it.
type Letters struct {
	store  *Store
	stream jetstream.Stream
}

// OpenLetters does not wait for the stream, as [Open] does.
func OpenLetters(ctx context.Context, conn *nats.Conn) (*Letters, error) {
	s := New(conn)
	stream, err := s.stream(ctx, events.DeadStream)
	return &Letters{store: s, stream: stream}, err
}

// Next returns the first letter after a sequence, or nil. An empty tenant stands for all, and for none.
func (l *Letters) Next(ctx context.Context, tenant string, after uint64) (*Letter, error) {
	filter := events.DeadPrefix + ">"
	if tenant != "" {
		filter = events.DeadPrefix + tenant + ".*"
	}
	msg, err := l.store.get(ctx, events.DeadStream, query{From: after + 1, Next: filter})
	if msg == nil {
		return nil, err
	}
	return letterOf(*msg), nil
}

// Get returns the letter at a sequence.
func (l *Letters) Get(ctx context.Context, sequence uint64) (*Letter, error) {
	msg, err := l.store.get(ctx, events.DeadStream, query{From: sequence})
	if msg == nil {
		return nil, cmp.Or(err, ErrNoLetter)
	}
	return letterOf(*msg), nil
}

func letterOf(msg Message) *Letter {
	letter := &Letter{Message: msg, Cause: msg.Header.Get(events.ErrorHeader)}
	letter.Address, _ = events.ParseSubject(events.InPrefix + strings.TrimPrefix(msg.Subject, events.DeadPrefix))
	letter.Subject = msg.Header.Get(subjectHeader)
	for _, ours := range []string{events.ErrorHeader, subjectHeader, sequenceHeader, jetstream.MsgIDHeader} {
		letter.Header.Del(ours)
	}
	return letter
}

// Work names an event in a session, which runs it at most once.
type Work struct {
	events.Address
	Source string `json:"source"`
	ID     string `json:"id"`
}

// binding is kept in the ledger under the letter's name, which no session's key can equal.
type binding struct {
	record.Stamp
	Work
}

// Bind ties a letter to the work that replays it, so that no other attempt, at the same time or
// after a crash, makes other work of it. first is false if it was tied to this work already.
func (l *Letters) Bind(ctx context.Context, letter *Letter, work Work) (first bool, err error) {
	var bound binding
	if err := l.store.load(ctx, ledger, letter.Name(), &bound); err != nil {
		return false, err
	}
	if first = bound.Work == (Work{}); first {
		bound.Work = work
		if err := l.store.save(ctx, ledger, letter.Name(), &bound); errors.Is(err, ErrConflict) {
			return l.Bind(ctx, letter, work)
		} else if err != nil {
			return false, err
		}
	}
	if bound.Work != work {
		return false, fmt.Errorf("an earlier replay sent it to %s with source %q and id %q, where it may have run: repeat that replay to finish it",
			bound.Address, bound.Source, bound.ID)
	}
	// A replay that has just finished took its binding away with the letter.
	if _, err = l.Get(ctx, letter.Sequence); errors.Is(err, ErrNoLetter) {
		return false, errors.Join(err, l.Unbind(ctx, letter))
	}
	return first, err
}

// Unbind frees a letter whose work never started.
func (l *Letters) Unbind(ctx context.Context, letter *Letter) error {
	return l.store.purgeStream(ctx, ledger.stream(), jetstream.WithPurgeSubject(ledger.subject(letter.Name())))
}

// Remove deletes a letter that has been replayed.
func (l *Letters) Remove(ctx context.Context, letter *Letter) error {
	if err := remove(ctx, l.stream, letter.Sequence); err != nil {
		return err
	}
	return l.Unbind(ctx, letter)
}
