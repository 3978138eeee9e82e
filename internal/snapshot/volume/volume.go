// Package volume takes snapshots of a folder, and restores them.
//
// It reaches each file by one name in a folder that it holds open, and follows no symlink. So no tree
// can lead it elsewhere. It leaves alone whatever is mounted in the folder.
package volume

import (
	"context"
	"errors"
	"path/filepath"
	"sync"
	"time"

	"github.com/lullwake/lullwake/internal/snapshot"
)

// Volume is a folder, and the place for what this package remembers of it. It takes one call at a time,
// during which nothing else should write to the folder.
type Volume struct {
	Dir string
	// State is outside Dir, on the same mount.
	State string
	// cacheInMemory is for tests, which run in memory and map nothing.
	cacheInMemory bool
}

// Options are for one capture or restore.
type Options struct {
	// Progress may be nil. Its calls do not overlap.
	Progress func(snapshot.Progress)
	// Mapped has the inodes of files that are mapped for writing. Those change with no sign in their times.
	Mapped map[uint64]bool
}

func (v Volume) state(name string) string { return filepath.Join(v.State, name) }

// Recover puts right what a killed process has left. It comes before any other use of the folder.
func (v Volume) Recover(ctx context.Context) error {
	v.recallLoans()
	v.emptyTrash(ctx)
	return errors.Join(v.resume(), v.clearStage(ctx))
}

const reportEvery = 200 * time.Millisecond

// meter adds up progress, and reports it now and then.
type meter struct {
	report func(snapshot.Progress)

	mu    sync.Mutex
	total snapshot.Progress
	last  time.Time
}

func newMeter(report func(snapshot.Progress)) *meter { return &meter{report: report, last: time.Now()} }

func (m *meter) add(p snapshot.Progress) {
	if m.report == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.total.Files, m.total.Size, m.total.Moved = m.total.Files+p.Files, m.total.Size+p.Size, m.total.Moved+p.Moved
	if time.Since(m.last) >= reportEvery {
		m.report(m.total)
		m.last = time.Now()
	}
}
