package store

import (
	"context"
	"iter"

	"github.com/lullwake/lullwake/pkg/events"
)

// OutputTail returns the sequence after which the last n messages on an output subject lie.
// It is zero if there are fewer. What it reads does not grow with the number of earlier ones.
func (s *Store) OutputTail(ctx context.Context, subject string, n int) (after uint64, err error) {
	for msg, err := range s.OutputBackwards(ctx, subject, 0, 0) {
		if err != nil {
			return 0, err
		}
		if n--; n <= 0 {
			return msg.Sequence - 1, nil
		}
	}
	return 0, nil
}

// OutputBackwards yields the messages on an output subject that lie between two sequences, newest
// first. A before of zero is the end. An error ends the sequence.
func (s *Store) OutputBackwards(ctx context.Context, subject string, after, before uint64) iter.Seq2[*Message, error] {
	return s.backwards(ctx, events.OutStream, subject, after, before)
}

// forwards yields a stream's messages on a subject from a sequence on. An error ends the sequence.
func (s *Store) forwards(ctx context.Context, stream, subject string, from uint64) iter.Seq2[*Message, error] {
	return func(yield func(*Message, error) bool) {
		for from := max(from, 1); ; {
			msg, err := s.get(ctx, stream, query{From: from, Next: subject})
			if msg == nil && err == nil || !yield(msg, err) || err != nil {
				return
			}
			from = msg.Sequence + 1
		}
	}
}

func (s *Store) backwards(ctx context.Context, stream, subject string, after, before uint64) iter.Seq2[*Message, error] {
	next := func(from uint64) (*Message, error) { return s.get(ctx, stream, query{From: from, Next: subject}) }
	return func(yield func(*Message, error) bool) {
		msg, err := s.get(ctx, stream, query{Last: subject})
		var first *Message
		if err == nil && msg != nil && msg.Sequence > after {
			first, err = next(after + 1)
		}
		if first != nil && before != 0 && before <= msg.Sequence {
			if first.Sequence >= before {
				return
			}
			msg, err = previous(next, first, before)
		}
		for err == nil && first != nil {
			if !yield(msg, nil) || msg.Sequence <= first.Sequence {
				return
			}
			msg, err = previous(next, first, msg.Sequence)
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

// previous finds the last message below a sequence, given a lower one. JetStream searches only
// forwards, so it steps back by doubling strides and then bisects.
func previous(next func(from uint64) (*Message, error), found *Message, below uint64) (*Message, error) {
	for stride := uint64(1); found.Sequence+1 < below; stride *= 2 {
		stride = min(stride, (below-found.Sequence)/2)
		from := below - stride
		msg, err := next(from)
		switch {
		case err != nil:
			return nil, err
		case msg != nil && msg.Sequence < below:
			found = msg
		default:
			below = from
		}
	}
	return found, nil
}
