package inbox

import (
	"slices"
	"time"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
)

// runner is what the inbox knows of the runner that it is attached to, and of the work there.
type runner struct {
	Attachment
	adopted bool
	// filling says that the workspace is being filled from its seed, and filled that it has been.
	filling, filled bool
	// outdated says that it is of the release before.
	outdated bool
	// jobs are oldest first. lanes is how many of them may hold the queue at once.
	jobs  []*job
	lanes int
	// starting is the event that is being handed over. Nothing else is decided meanwhile.
	starting    *candidate
	presumption *presumption
	// upload is the event whose object is being sent ahead of it. Until that ends, it is merely queued.
	upload    *Item
	aborted   bool
	hindrance *Hindrance

	// received is the offset of the last item taken from the outbox.
	received uint64
	// unacknowledged counts the ended jobs that the runner may not yet forget.
	unacknowledged int
	// progressed says that the attachment has started work or brought something new.
	progressed bool

	// worked is for how long the session has been busy since it was last quiet, up to busySince.
	worked    time.Duration
	busySince time.Time
	// checkpointDue says that a poll has left its checkpoint for the end of the work.
	checkpointDue bool
	nudge         *signals.Nudge
	// yielding says that Serve takes no more work, and returns once its transfers are over.
	yielding bool
	ending   *ending
}

// job is work that the runner has started and that has no result yet.
type job struct {
	entry *record.Entry
	// published counts the bytes of output seen on this attachment.
	published int64
	// due, if set, is when the runner has to stop it. heardAt is when it last showed life, and
	// takenAt when this attachment came by it.
	due, heardAt, takenAt time.Time
	// told says that this attachment has passed on the cancel.
	told bool
	// noted says that the audit record has it as running.
	noted bool
	// fetching says that the content of its outcome, which is at offset, is being fetched.
	fetching bool
	offset   uint64
}

func (in *Inbox) addJob(entry *record.Entry) {
	j := &job{entry: entry, heardAt: in.now, takenAt: in.now}
	if !entry.Deadline.IsZero() {
		// A timeout stands still while its work is frozen.
		j.due = entry.Deadline.Add(in.record.DozedBy(in.now) - entry.Dozed)
	}
	in.runner.jobs = append(in.runner.jobs, j)
}

// job returns the one with a key, or nil, as it does where there is no runner.
func (r *runner) job(key string) *job {
	if r != nil {
		for _, j := range r.jobs {
			if j.entry.Key == key {
				return j
			}
		}
	}
	return nil
}

func (r *runner) remove(key string) {
	r.jobs = slices.DeleteFunc(r.jobs, func(j *job) bool { return j.entry.Key == key })
}

// full reports whether the next event has to wait.
func (r *runner) full() bool {
	holding := 0
	for _, j := range r.jobs {
		if !j.entry.Background {
			holding++
		}
	}
	return holding >= r.lanes || r.atCapacity() || r.upload != nil && !r.upload.done && !r.upload.beside || r.halted()
}

// atCapacity reports whether there is room only for what steers.
func (r *runner) atCapacity() bool {
	taken := r.unacknowledged
	for _, j := range r.jobs {
		if !j.steers() {
			taken++
		}
	}
	return taken >= r.Capacity
}

// halted reports whether nothing at all may be handed over.
func (r *runner) halted() bool {
	return !r.adopted || r.ending != nil || slices.ContainsFunc(r.jobs, func(j *job) bool { return events.TraitsOf(j.entry.Type).Alone })
}

// busy reports whether there is work that keeps the session awake.
func (r *runner) busy() bool {
	return r.upload != nil || r.filling || slices.ContainsFunc(r.jobs, func(j *job) bool { return !j.entry.LetSleep })
}

func (r *runner) transferring() bool {
	return r.upload != nil || r.conveying() || slices.ContainsFunc(r.jobs, func(j *job) bool { return j.fetching })
}
