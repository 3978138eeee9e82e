// Package journal is the runner's memory: whose sandbox this is, which work has begun, and the
// outbox of what has yet to be delivered.
//
// Beginning work costs one sync. An item is written before it can be read, but not synced: it
// survives the death of the runner, and if the machine loses it, its work is reported lost. An
// event has no such fallback, so it is synced.
package journal

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/lullwake/lullwake/internal/wire"
)

// reservation is the room kept for the outcome of each piece of running work: both tails and a
// message in which every byte is escaped.
const reservation = 2*wire.MaxTail + 6*wire.MaxMessage + 4<<10

// lightReservation is that of work that steers, whose outcome is a short message.
const lightReservation = 1 << 10

var (
	// ErrTooMany means that other work must end first.
	ErrTooMany = errors.New("too much work is running")
	// ErrBacklog means that items must be acknowledged first.
	ErrBacklog = errors.New("too many results are waiting to be delivered")
	// ErrNoRoom means that an item would not fit even in an empty outbox.
	ErrNoRoom = errors.New("the volume has no room for the result")
)

// Journal is safe for concurrent use. Only one process may have it open.
type Journal struct {
	mu    sync.Mutex
	file  file
	state checkpoint
	// syncedHead is the head in the last synced checkpoint. The ring is kept intact from there.
	syncedHead uint64
	entries    []entry
	// running counts the unfinished work, but for that which is light.
	running, light uint64
	changed        chan struct{}
	// barred is why events must wait, if they must. hold lifts that in time.
	barred error
	hold   *time.Timer
}

// work is work whose outcome has not been acknowledged. The names are short so that
// [wire.MaxKnown] of them fit in a slot.
type work struct {
	Command bool  `json:"c,omitempty"`
	Stdout  int64 `json:"o,omitempty"`
	Stderr  int64 `json:"e,omitempty"`

	finished, light bool
	note            []byte
}

// Open opens or makes the journal at path, and reports lost any work that it finds unfinished.
// workspaceEmpty is remembered if the journal is new.
func Open(path string, workspaceEmpty bool) (*Journal, error) {
	return open(path, workspaceEmpty, fullRing)
}

func open(path string, workspaceEmpty bool, ring uint64) (*Journal, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	synced, err := os.OpenFile(path, os.O_WRONLY|syscall.O_DSYNC, 0)
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	j := &Journal{file: file{f: f, synced: synced}, changed: make(chan struct{}), barred: ErrUnbound}
	if err := j.recover(workspaceEmpty, ring); err != nil {
		return nil, errors.Join(fmt.Errorf("open the journal %s: %w", path, err), f.Close(), synced.Close())
	}
	return j, nil
}

func (j *Journal) recover(workspaceEmpty bool, ring uint64) error {
	stored, err := j.file.load()
	if err != nil {
		return err
	}
	if stored == nil {
		// The new id tells the worker that anything it handed to an earlier journal is lost.
		j.state = checkpoint{ID: rand.Text(), WorkspaceEmpty: workspaceEmpty, Work: map[string]*work{}}
		err = errors.Join(j.file.f.Truncate(0), syncFolder(filepath.Dir(j.file.f.Name())))
	} else {
		j.state, j.running = *stored, uint64(len(stored.Work))
		// Allocating mends a file that was cut short or copied sparsely.
		if err = allocate(j.file.f, int64(ringStart+stored.Ring)); err == nil {
			err = j.replay()
		}
	}
	if err == nil && len(j.entries) == 0 {
		j.state.Ring, err = j.file.grow(j.state.Ring, ring)
	}
	if err != nil {
		return err
	}
	if err := errors.Join(j.Sync(), j.sync()); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(j.state.Work)) {
		if w := j.state.Work[key]; !w.finished {
			if err := j.put(wire.OutboxItem{Key: key, Outcome: w.lost()}, nil, j.free()+reservation); err != nil {
				return err
			}
		}
	}
	return nil
}

func (j *Journal) replay() error {
	for {
		note, b, end, err := j.file.readEntry(new([]byte), j.tail(), j.state.Ring)
		if errors.Is(err, errNoEntry) {
			return nil
		} else if err != nil {
			return err
		}
		r, err := wire.DecodeOutboxItem(b)
		if err != nil {
			return err
		}
		if r.Event == nil && j.state.Work[r.Key] == nil {
			return fmt.Errorf("it holds an item of the unknown work %q", r.Key)
		}
		j.index(r, note, end)
	}
}

func (w *work) lost() *wire.Outcome {
	o := &wire.Outcome{Outcome: wire.Lost, Reason: "sandbox_died", Message: "the sandbox died before the work ended"}
	if w.Command {
		o.Command = &wire.CommandOutcome{StdoutBytes: w.Stdout, StderrBytes: w.Stderr}
	}
	return o
}

func syncFolder(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// sync makes the checkpoint durable, and no item.
func (j *Journal) sync() error {
	if err := j.file.save(&j.state, true); err != nil {
		return err
	}
	j.syncedHead = j.state.Head.Offset
	return nil
}

// ID is the random id that the journal was made with.
func (j *Journal) ID() string { return j.state.ID }

// Bind durably accepts an attachment, or returns [wire.ErrWrongOwner] or [wire.ErrFenced].
// After one that is parting, no event is taken.
func (j *Journal) Bind(h wire.Hello) (wire.Welcome, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	s := &j.state
	owner, fence := h.Owner, h.Fence
	oldOwner, oldFence, wasUnfilled := s.Owner, s.Fence, s.Unfilled
	used := oldOwner != "" && !wasUnfilled
	switch {
	case oldOwner != "" && owner != oldOwner:
		return wire.Welcome{}, wire.ErrWrongOwner
	case oldOwner != "" && fence <= oldFence:
		return wire.Welcome{}, fmt.Errorf("%w: fence %d is not above %d", wire.ErrFenced, fence, oldFence)
	}
	s.Owner, s.Fence, s.Unfilled = owner, fence, h.Restoring && !used
	if err := j.sync(); err != nil {
		s.Owner, s.Fence, s.Unfilled = oldOwner, oldFence, wasUnfilled
		return wire.Welcome{}, err
	}
	if h.Parting {
		j.bar(ErrAsleep)
	} else {
		j.bar(nil)
	}
	return wire.Welcome{Journal: s.ID, WorkspaceEmpty: s.WorkspaceEmpty, Used: used, Known: slices.Sorted(maps.Keys(s.Work))}, nil
}

// Filled durably notes that the workspace has been restored.
func (j *Journal) Filled() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.state.Unfilled = false
	return j.sync()
}

// Has reports whether key has begun and its outcome is not acknowledged.
func (j *Journal) Has(key string) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.state.Work[key] != nil
}

// Note returns what was stored with key's outcome, until that is acknowledged.
func (j *Journal) Note(key string) []byte {
	j.mu.Lock()
	defer j.mu.Unlock()
	if w := j.state.Work[key]; w != nil {
		return w.note
	}
	return nil
}

func (j *Journal) empty() bool { return len(j.state.Work) == 0 && len(j.entries) == 0 }

// Begin durably notes new work, and keeps room for its outcome.
func (j *Journal) Begin(key string, command bool) error { return j.begin(key, &work{Command: command}) }

// BeginLight is Begin for work that steers. There is room for that however much else runs.
func (j *Journal) BeginLight(key string) error { return j.begin(key, &work{light: true}) }

func (w *work) reserved() uint64 {
	if w.light {
		return lightReservation
	}
	return reservation
}

// tally returns the count that w is in while it runs.
func (j *Journal) tally(w *work) *uint64 {
	if w.light {
		return &j.light
	}
	return &j.running
}

func (j *Journal) begin(key string, w *work) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	switch {
	case j.state.Work[key] != nil:
		return fmt.Errorf("work %s has already begun", key)
	case !w.light && (j.running == wire.MaxRunning || (j.running+1)*reservation > j.state.Ring-j.outputRoom()):
		return ErrTooMany
	case len(j.state.Work) == wire.MaxKnown || j.free() < w.reserved():
		return ErrBacklog
	}
	j.state.Work[key] = w
	if err := j.sync(); err != nil {
		delete(j.state.Work, key)
		return err
	}
	*j.tally(w)++
	j.bar(nil)
	return nil
}

// Close syncs the journal. An empty one gives back most of its room until it is opened again.
func (j *Journal) Close() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.bar(ErrAsleep)
	if j.empty() {
		j.state.Ring = leastRing
	}
	err := errors.Join(j.Sync(), j.sync())
	if err == nil {
		err = j.file.f.Truncate(int64(ringStart + j.state.Ring))
	}
	return errors.Join(err, j.file.f.Close(), j.file.synced.Close())
}
