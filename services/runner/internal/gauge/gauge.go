// Package gauge keeps the last hour of what a sandbox has used.
package gauge

import (
	"context"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/runner/internal/process"
)

const (
	interval = 5 * time.Second
	kept     = time.Hour
	// shortest is the least time over which a use of CPU means anything, and fresh how long a sample will do for now.
	shortest = 100 * time.Millisecond
	fresh    = time.Second
)

// Gauge takes a sample at each interval, except while the sandbox is frozen.
type Gauge struct {
	processes *process.Supervisor
	workspace string
	ownGroup  bool
	start     func()
	inUse     func() bool

	mu      sync.Mutex
	samples []events.Sample
	// cpu is the time that the sandbox had had at readAt.
	cpu    time.Duration
	readAt time.Time
}

// New returns a gauge that ends with ctx. On a shared host each sample means reading every process,
// so there it starts only when it is first asked. It keeps none from before inUse is true.
func New(ctx context.Context, processes *process.Supervisor, workspace string, sharedHost bool, inUse func() bool) *Gauge {
	g := &Gauge{processes: processes, workspace: workspace, inUse: inUse, ownGroup: !sharedHost && processes.HasGroup()}
	g.start = sync.OnceFunc(func() {
		go func() {
			for range await.Ticks(ctx, interval) {
				if !processes.Frozen() {
					_, _ = g.read(false) // Whoever asks hears why there are none.
				}
			}
		}()
	})
	if g.ownGroup {
		g.start()
	}
	return g
}

// Samples returns them oldest first, ending with one of now.
func (g *Gauge) Samples() ([]events.Sample, error) {
	g.start()
	return g.read(true)
}

func (g *Gauge) read(asked bool) ([]events.Sample, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.readAt.IsZero() || !g.inUse() {
		usage, err := g.processes.Usage(g.ownGroup)
		if err != nil {
			return nil, err
		}
		if g.cpu, g.readAt = usage.CPU, time.Now(); !asked {
			return nil, nil
		}
	}
	if len(g.samples) == 0 || time.Since(g.readAt) >= fresh {
		time.Sleep(shortest - time.Since(g.readAt))
		if err := g.sample(); err != nil {
			return nil, err
		}
	}
	if !asked {
		return nil, nil
	}
	return slices.Clone(g.samples), nil
}

func (g *Gauge) sample() error {
	usage, err := g.processes.Usage(g.ownGroup)
	if err != nil {
		return err
	}
	var disk syscall.Statfs_t
	if err := syscall.Statfs(g.workspace, &disk); err != nil {
		return err
	}
	now, block := time.Now(), int64(disk.Bsize) //nolint:unconvert // Its type differs between systems.
	g.samples = append(g.samples, events.Sample{
		Time: now.UTC(), CPUUsed: max(0, float64(usage.CPU-g.cpu)/float64(now.Sub(g.readAt))), CPUTotal: usage.Cores,
		MemoryUsed: usage.Memory, MemoryCache: usage.Cache, MemoryTotal: usage.MemoryLimit,
		DiskUsed: int64(disk.Blocks-disk.Bfree) * block, DiskTotal: int64(disk.Blocks) * block,
	})
	g.cpu, g.readAt = usage.CPU, now
	for now.Sub(g.samples[0].Time) > kept {
		g.samples = g.samples[1:]
	}
	return nil
}
