package runner_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/wire"
)

func TestCommandReportsOutputAndExit(t *testing.T) {
	s := attached(t)
	r := s.exec(shell("echo out; echo error >&2; exit 3")).requireEnd(t, wire.Failed, "")
	require.Equal(t, "out\n", string(r.stdout))
	require.Equal(t, "error\n", string(r.stderr))
	require.Positive(t, r.Command.Duration)
	r.Command.Duration = 0
	require.Equal(t, &wire.CommandOutcome{
		ExitCode: new(3), StdoutTail: r.stdout, StderrTail: r.stderr, StdoutBytes: 4, StderrBytes: 6,
	}, r.Command)
	require.Equal(t, new(0), s.exec(shell("true")).requireEnd(t, wire.OK, "").Command.ExitCode)
}

func BenchmarkEcho(b *testing.B) {
	s := newSandbox(b)
	s.serve()
	s.attach()
	for b.Loop() {
		s.sh("echo hi")
	}
}
