package inbox

import (
	"slices"
	"time"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// After its timeout or cancel, a job may be silent for overdueAfter, and has hopelessAfter to
// deliver the rest of its output.
const (
	overdueAfter  = time.Minute
	hopelessAfter = 10 * time.Minute
)

// Running returns the entry of the work that an item of the outbox is for. If it is nil the item is
// to be dropped, as one for work that was not handed to this sandbox: code in there can write to the journal.
func (in *Inbox) Running(key string) *record.Entry {
	if j := in.runner.job(key); j != nil && !j.fetching {
		return j.entry
	}
	return nil
}

// Output takes size bytes of output from running work. exhausted says that the tenant may store no more.
func (in *Inbox) Output(now time.Time, key string, output events.Output, size int64, exhausted bool) {
	j := in.runner.job(key)
	j.published, j.heardAt = j.published+size, now
	// A stream that was cut stays cut, so that what is stored of it has no hole.
	_, cut := j.entry.Dropped[output.Stream]
	switch {
	case j.entry.Result != nil || max(j.published, output.Offset+size) > j.entry.MaxOutput:
		// The runner applies the cap too, but it is not trusted to.
	case cut || exhausted:
		in.drop(j.entry, output.Stream, output.Offset)
	default:
		in.record.Do(PublishOutput{Entry: *j.entry, Output: output})
	}
}

// Fetching says that the outcome at an offset has content, and that [Inbox.Ended] follows once that
// has been fetched.
func (in *Inbox) Fetching(key string, offset uint64) {
	j := in.runner.job(key)
	if j.fetching, j.offset = true, offset; j.entry.Cancel != "" {
		in.record.Do(Abort{key})
	}
}

// Ended gives running work its result.
func (in *Inbox) Ended(now time.Time, key string, result events.Result) {
	r, j := in.runner, in.runner.job(key)
	in.now = now
	switch ended := in.record.Task.Sandbox.Ended; {
	case result.Outcome == events.OutcomeCancelled && j.entry.Cancel != "":
		result.Message = j.entry.Cancel
	case result.Outcome == events.OutcomeLost && j.entry.Pod != "" && ended.PodUID == j.entry.Pod:
		// It was lost with its pod, and the cluster knows how.
		if result.Message = record.Clip(result.Message + ": " + ended.Message); ended.OutOfMemory {
			result.Reason = "oom_killed"
		}
	}
	r.progressed = r.progressed || j.entry.Result == nil
	in.conveyed(j, &result)
	in.settle(j.entry, result)
	r.remove(key)
	r.unacknowledged++
	if !j.entry.LetSleep {
		in.record.ActiveAt = now.UTC()
	}
	if j.fetching {
		in.Received(r.received)
	}
}

// Received lets the runner forget the outbox up to an offset, once the effects so far are carried
// out. It stops short of any outcome whose content is still being fetched.
func (in *Inbox) Received(offset uint64) {
	r, through := in.runner, offset
	r.received = offset
	for _, j := range r.jobs {
		if j.fetching && j.offset == 0 {
			return
		} else if j.fetching {
			through = min(through, j.offset-1)
		}
	}
	if through == offset {
		r.unacknowledged = 0
	}
	in.record.Do(Acknowledge{through})
}

// giveUpOverdue ends the jobs that the runner should have stopped long ago, so that a stuck or
// tampered runner cannot hold the queue.
func (in *Inbox) giveUpOverdue() {
	frozen := in.runner.conveying()
	for _, j := range slices.Clone(in.runner.jobs) {
		if frozen && j.entry.Snapshot == nil {
			continue
		}
		late := in.now.Sub(j.due)
		// A snapshot or a rollback that has begun to commit cannot stop, and is silent until its end.
		silent := j.entry.Snapshot == nil && min(late, in.now.Sub(j.heardAt)) > overdueAfter
		overdue := silent || min(late, in.now.Sub(j.takenAt)) > hopelessAfter
		if !j.fetching && !j.due.IsZero() && overdue {
			in.Ended(in.now, j.entry.Key, lost("the sandbox did not report the end of work that it had to stop"))
		}
	}
}
