//go:build linux && cluster

package compare

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/bench/report"
	"github.com/lullwake/lullwake/test/harness"
	"github.com/lullwake/lullwake/test/harness/cluster"
)

// liveCode has for its baseline Lullwake's own command, in the same session.
func liveCode(b *testing.B, in *installation) {
	if *through != "" {
		b.Skip("only the Go client is measured")
	}
	node, err := cluster.FindNode(in.REST.Host)
	require.NoError(b, err)
	image, err := node.LoadPythonImage(b.Context(), harness.PythonBin(b, "kernel"))
	require.NoError(b, err)
	r := newRig(b, in, stock{}, "", func(template *harness.Template) { harness.SandboxContainer(template).Image = image })
	add := func() error {
		result, err := do(b, r.first, &events.CodeRun{Code: "1+1"})
		if err == nil && (len(result.Results) != 1 || result.Results[0].Text("text/plain") != "2") {
			err = fmt.Errorf("1+1 gave %s", result.Results)
		}
		return err
	}
	require.NoError(b, add())
	ours, theirs := backToBack(b, add, func() error { return r.echo(r.first) })
	r.record(report.Row{
		Key: "code_run_ratio", Title: "Python's 1+1, beside a command", Unit: "ms",
		Lullwake: ours, Baseline: theirs, Target: report.Target{AtMost: 1.5},
	})
}
