package sessions

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

func TestOutputInBulkIsStoredOnceAndInOrderAcrossAKilledWorker(t *testing.T) {
	t.Parallel()
	const lines = 1_000_000 // twice what the runner holds
	stack := harness.Start(t, quickRecovery)
	p := newProbe(t, stack)
	live, err := stack.Conn.SubscribeSync(p.Address.OutSubject(events.KindOutput))
	require.NoError(t, err)
	id := p.Exec(fmt.Sprint("seq 0 ", lines-1))
	for range 3 {
		_, err := live.NextMsg(harness.Patience)
		require.NoError(t, err)
	}
	stack.Worker.Kill()
	require.NoError(t, live.Unsubscribe())
	stack.Worker.Start()

	result := p.OK(id)
	var joined []byte
	for _, answer := range p.Answers() {
		if answer.Output != nil {
			require.EqualValues(t, len(joined), answer.Output.Offset)
			joined = append(joined, answer.Output.Text...)
		}
	}
	require.True(t, numbers(lines) == string(joined), "the output differs")
	require.EqualValues(t, len(joined), result.StdoutBytes)
}
