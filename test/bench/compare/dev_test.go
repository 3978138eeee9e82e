//go:build linux && cluster

package compare

import (
	"bufio"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/dev/child"
	"github.com/lullwake/lullwake/test/bench/report"
	"github.com/lullwake/lullwake/test/harness"
)

// devStart times lullwake dev until it says that it is ready, with its Temporal already built.
func devStart(b *testing.B) {
	var first, again report.Samples
	for range runs(5) {
		dir := b.TempDir()
		first.Add(startDev(b, dir))
		again.Add(startDev(b, dir))
	}
	record(b, report.Row{Key: "dev_start_ms", Title: "lullwake dev, in a new folder", Unit: "ms", Lullwake: first.Summary()})
	record(b, report.Row{Key: "dev_restart_ms", Title: "lullwake dev, in a used folder", Unit: "ms", Lullwake: again.Summary()})
}

func startDev(b *testing.B, dir string) time.Duration {
	said, says, err := os.Pipe()
	require.NoError(b, err)
	defer said.Close()
	require.NoError(b, said.SetReadDeadline(time.Now().Add(harness.Patience)))
	cmd := exec.Command(harness.Binary(b, "lullwake"), "dev", "--nats-port=0", "--http-port=0", "--dir", dir)
	// With no temporal CLI to be found, it runs the pinned server.
	cmd.Stdout, cmd.Stderr, cmd.Env = says, says, append(harness.Environ(), "PATH="+dir)
	began := time.Now()
	dev, err := child.Start(cmd)
	require.NoError(b, err)
	defer func() { require.NoError(b, dev.Stop(harness.Patience)) }()
	require.NoError(b, says.Close())
	var all strings.Builder
	for lines := bufio.NewScanner(said); !strings.Contains(all.String(), "Lullwake is ready"); all.WriteString(lines.Text() + "\n") {
		require.True(b, lines.Scan(), "dev did not get ready:\n%s", &all)
	}
	return time.Since(began)
}
