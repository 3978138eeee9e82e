package runner_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/wire"
)

func TestNoOutputIsLargerThanTheWorkerCanTake(t *testing.T) {
	s := attached(t)
	for asked, most := range map[int]int{0: wire.UsualOutputData, 1000: 1000, 100_000: 100_000, 1 << 30: wire.MaxOutputData} {
		s.fence++
		var err error
		s.Client, _, err = s.hello(wire.Hello{Owner: owner, PodUID: podUID, Fence: s.fence, LargestOutput: asked})
		require.NoError(t, err)
		clear(s.results)
		r := s.wait(s.spawn("yes éa | head -n 200000")).requireEnd(t, wire.OK, "")
		require.True(t, strings.Repeat("éa\n", 200_000) == string(r.stdout), "the output differs")
		for _, output := range r.outputs {
			require.LessOrEqual(t, len(output.Data), most)
			require.True(t, utf8.Valid(output.Data))
		}
		require.True(t, s.quiesce())
	}
}
