package store

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
)

func TestOutputTailLeavesExactlyTheLastMessages(t *testing.T) {
	s, _ := setUp(t)
	subject := address.OutSubject(events.KindOutput)
	after, err := s.OutputTail(t.Context(), subject, 1)
	require.NoError(t, err)
	require.Zero(t, after)

	other := events.Address{Tenant: "t", Session: "other"}.OutSubject(events.KindOutput)
	var own []uint64
	for _, gap := range []int{0, 0, 1, 2, 37, 0, 3, 64, 0, 9} {
		own = append(own, send(t, s, subject, nil))
		for range gap {
			send(t, s, other, nil)
		}
	}
	for _, filter := range []string{subject, address.OutFilter()} {
		for n := 1; n <= len(own)+1; n++ {
			after, err := s.OutputTail(t.Context(), filter, n)
			require.NoError(t, err)
			require.Equal(t, own[max(len(own)-n, 0)]-1, after, fmt.Sprint(filter, n))
		}
	}
}

func TestOutputBackwardsKeepsBetweenItsBounds(t *testing.T) {
	s, _ := setUp(t)
	subject := address.OutSubject(events.KindResult)
	var own []uint64
	for _, gap := range []int{0, 3, 0, 1} {
		own = append([]uint64{send(t, s, subject, nil)}, own...)
		for range gap {
			send(t, s, address.OutSubject(events.KindOutput), nil)
		}
	}
	for after := range own[0] + 2 {
		for before := range own[0] + 3 {
			got := []uint64{}
			for msg, err := range s.OutputBackwards(t.Context(), subject, after, before) {
				require.NoError(t, err)
				got = append(got, msg.Sequence)
			}
			want := slices.DeleteFunc(slices.Clone(own), func(n uint64) bool { return n <= after || before != 0 && n >= before })
			require.Equal(t, want, got, "after %d, before %d", after, before)
		}
	}
}
