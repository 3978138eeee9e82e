package store

import (
	"context"

	"github.com/lullwake/lullwake/pkg/events"
)

// OutputTail returns the sequence after which the last n messages on an output subject lie.
// It is zero if there are fewer. What it reads does not grow with the number of earlier ones.
func (s *Store) OutputTail(ctx context.Context, subject string, n int) (after uint64, err error) {
	last, err := s.get(ctx, events.OutStream, query{Last: subject})
	if err != nil || last == nil {
		return 0, err
	}
	next := func(from uint64) (uint64, error) {
		msg, err := s.NextOutput(ctx, subject, from)
		if err != nil || msg == nil {
			return 0, err
		}
		return msg.Sequence, nil
	}
	first, err := next(1)
	if err != nil || first == 0 {
		return 0, err
	}
	at := last.Sequence
	for range n - 1 {
		if at <= first {
			return 0, nil
		}
		if at, err = previous(next, first, at); err != nil {
			return 0, err
		}
	}
	return at - 1, nil
}

// previous finds the last message below a sequence, given a lower one. JetStream searches only
// forwards, so it steps back by doubling strides and then bisects.
func previous(next func(from uint64) (uint64, error), found, below uint64) (uint64, error) {
	for stride := uint64(1); found+1 < below; stride *= 2 {
		stride = min(stride, (below-found)/2)
		from := below - stride
		sequence, err := next(from)
		switch {
		case err != nil:
			return 0, err
		case sequence != 0 && sequence < below:
			found = sequence
		default:
			below = from
		}
	}
	return found, nil
}
