//go:build linux && cluster

package compare

import (
	"fmt"
	"testing"
	"time"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/bench/report"
	"github.com/lullwake/lullwake/test/harness"
)

// fork is timed from before the snapshot of 200 new files, of 10 MiB in all, until each fork has read them.
func fork(b *testing.B, in *installation) {
	n := sized(20)
	r := newRig(b, in, stock{spares: n}, "")
	var times report.Samples
	for range runs(5) {
		origin, names := r.newSessions(1)[0], make([]string, n)
		for i := range names {
			names[i] = harness.UniqueName()
		}
		must(b, origin, command("for i in $(seq 200); do head -c 52429 /dev/urandom > $i; done"))
		r.fromStock(func() {
			time.Sleep(time.Second) // for the end of the last pod's start
			times.Add(timed(b, func() error {
				if _, err := origin.Fork(b.Context(), events.SessionOpen{}, names...); err != nil {
					return err
				}
				return atOnce(n, func(i int) error {
					_, err := do(b, r.client.Session(names[i]), command("test $(cat * </dev/null | wc -c) = 10485800"))
					return err
				})
			}))
		})
		r.closeAll()
	}
	r.record(report.Row{Key: "fork_ms", Title: fmt.Sprintf("A fork into %d, of 200 files and 10 MiB", n), Unit: "ms", Lullwake: times.Summary()})
}
