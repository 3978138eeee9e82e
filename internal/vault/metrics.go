package vault

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lullwake/lullwake/internal/wire"
)

var (
	moved = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "lullwake_snapshot_moved_bytes_total", Help: "Bytes of snapshots that were written to the store or read from it.",
	}, []string{"operation"})
	failures = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "lullwake_snapshot_failures_total", Help: "Writes, reads and steps of collection that failed.",
	}, []string{"operation", "reason"})

	bytesWritten, bytesRead = moved.WithLabelValues("write"), moved.WithLabelValues("read")
)

// Metrics are for the process that moves snapshots to register.
func Metrics() []prometheus.Collector {
	for _, operation := range []string{"write", "read", "collect"} {
		// Prometheus sees no increase in a series that begins at 1.
		failures.WithLabelValues(operation, wire.ReasonSnapshotStore)
		failures.WithLabelValues(operation, wire.ReasonSnapshotCorrupt)
	}
	return []prometheus.Collector{moved, failures}
}

func countFailure(ctx context.Context, operation string, err error) {
	if err != nil && ctx.Err() == nil {
		failures.WithLabelValues(operation, wire.StoreFailure(err).Reason).Inc()
	}
}
