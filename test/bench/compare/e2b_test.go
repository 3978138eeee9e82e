//go:build linux && cluster

package compare

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lullwake/lullwake/test/bench/report"
	"github.com/lullwake/lullwake/test/harness"
)

// The sides of testdata/e2b.mjs.
const viaE2B, viaOwnSDK = "e2b", "lullwake"

// throughE2B has for its baseline Lullwake's TypeScript SDK, in the same program and on the same template.
func throughE2B(b *testing.B, in *installation) {
	if *through != "" || in.way == overExec {
		b.Skip("what E2B's API adds does not depend on these")
	}
	namespace := harness.DefaultNamespace(b)
	example, err := namespace.Extensions.SandboxTemplates(namespace.Name).Get(b.Context(), "lullwake-e2b", metav1.GetOptions{})
	require.NoError(b, err)
	s := &sdk{key: "e2b", title: "E2B's SDK", rig: newRig(b, in, stock{pool: 2, spares: 2}, "", func(template *harness.Template) { template.Spec = example.Spec })}
	s.gateway()
	s.start([]string{"node", "testdata/e2b.mjs"})

	compare := func(key, title string, atMost float64, rounds int, run func(side string) report.Samples) {
		ours, theirs := alternate(rounds, func(int) report.Samples { return run(viaE2B) }, func(int) report.Samples { return run(viaOwnSDK) })
		row := timesOf("", ours, theirs)
		row.Target.AtMost = atMost
		s.put(key+"_ratio", title, row)
	}
	repeat := func(times int, call string) func(string) report.Samples {
		return func(side string) report.Samples { return s.call(times, call, side) }
	}
	// A program's first calls also load and compile its code.
	for _, side := range []string{viaE2B, viaOwnSDK} {
		s.call(1, "start", side)
		s.call(200, "echo", side)
	}
	s.awaitStock()
	compare("command", "a command", 1.2, runs(20), repeat(25, "echo"))
	for _, file := range []struct {
		key, title  string
		size, times int
	}{{"small", "1 KiB", 1 << 10, 25}, {"large", "32 MiB", 32 << 20, 1}} {
		s.call(1, "prepare", file.size)
		compare(file.key+"_write", "writing "+file.title, 0, runs(7), repeat(file.times, "write"))
		compare(file.key+"_read", "reading "+file.title, 0, runs(7), repeat(file.times, "read"))
	}

	syscall.Sync()
	compare("start", "from create to a first result", 1.2, runs(30), func(side string) (took report.Samples) {
		s.call(1, "end", side)
		s.fromStock(func() {
			time.Sleep(time.Second) // until the cluster has done with the last one
			took = s.call(1, "start", side)
		})
		return took
	})
}
