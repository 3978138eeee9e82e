//go:build linux && cluster

package compare

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/test/bench/report"
	"github.com/lullwake/lullwake/test/harness"
	"github.com/lullwake/lullwake/test/harness/cluster"
)

// A catRun runs cat in a pod, between a pipe and a writer.
type catRun func(stdin io.Reader, stdout io.Writer) error

// pipedInput passes lines one by one through cat, and then a stream.
func pipedInput(b *testing.B, in *installation) {
	if *through != "" {
		b.Skip("this measures the CLI")
	}
	t := newTransfer(b, in, randomFile(64<<20))
	t.rounds = 3 // all that comes back is stored, within the tenant's budget
	ours := func(stdin io.Reader, stdout io.Writer) error {
		return t.runFed(stdin, stdout, harness.Binary(b, "lullwake"), "--tenant", t.tenant, "exec", t.first.Address().Session, "--", "cat")
	}
	theirs := func(stdin io.Reader, stdout io.Writer) error {
		return t.runFed(stdin, stdout, cluster.Kubectl(), "exec", "-i", "-n", t.bare.Name, "-c", container, t.pod, "--", "cat")
	}
	var echoes [2]report.Samples
	interleave(runs(5), func(int) { echoLines(b, ours, &echoes[0]) }, func(int) { echoLines(b, theirs, &echoes[1]) })
	t.record(report.Row{Key: "input_echo_ratio", Title: "A line through a running cat", Unit: "ms", Lullwake: echoes[0].Summary(), Baseline: echoes[1].Summary()})

	stream := func(cat catRun) func(string) error {
		return func(string) error {
			source, err := os.Open(t.source)
			if err != nil {
				return err
			}
			defer source.Close()
			// Given a file, the program would get that and no pipe.
			return intoFile(t.copied, func(to io.Writer) error { return cat(struct{ io.Reader }{source}, to) })
		}
	}
	t.compare(report.Row{Key: "input_speedup", Title: "A pipe through cat"}, stream(ours), stream(theirs), t.checkCopy)
}

// echoLines times each line's way there and back, but for the first, which waits for cat to start.
func echoLines(b *testing.B, cat catRun, samples *report.Samples) {
	const lines = 50
	stdin, typing, err := os.Pipe()
	require.NoError(b, err)
	defer stdin.Close()
	defer typing.Close()
	printed, stdout, err := os.Pipe()
	require.NoError(b, err)
	defer printed.Close()
	ended := make(chan error, 1)
	go func() { ended <- errors.Join(cat(stdin, stdout), stdout.Close()) }()
	echoed := bufio.NewReader(printed)
	for n := range 1 + lines {
		var got string
		took := timed(b, func() (err error) {
			if _, err = fmt.Fprintln(typing, n); err == nil {
				got, err = echoed.ReadString('\n')
			}
			return err
		})
		if require.Equal(b, fmt.Sprintln(n), got); n > 0 {
			samples.Add(took)
		}
	}
	require.NoError(b, errors.Join(typing.Close(), <-ended))
}
