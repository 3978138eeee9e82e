package files

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
)

func TestABacklogMergesRepeatsAndMarksItsGap(t *testing.T) {
	var b Backlog
	write, remove := events.FileChange{Kind: events.ChangeWrite, Path: "f"}, events.FileChange{Kind: events.ChangeRemove, Path: "f"}
	for _, change := range []events.FileChange{write, write, remove, write} {
		b.put(change)
	}
	taken, more := b.Take(10)
	require.Equal(t, []events.FileChange{write, remove, write}, taken)
	require.False(t, more)

	const flood = 20_000
	for i := range flood {
		b.put(events.FileChange{Kind: events.ChangeCreate, Path: strconv.Itoa(i)})
	}
	taken, _ = b.Take(flood)
	require.Equal(t, events.FileChange{Kind: events.ChangeMissed}, taken[len(taken)-1])
	require.Equal(t, strconv.Itoa(len(taken)-2), taken[len(taken)-2].Path)
	b.put(write)
	taken, _ = b.Take(flood)
	require.Equal(t, []events.FileChange{write}, taken)
}
