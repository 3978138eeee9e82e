package inbox

import (
	"cmp"

	"github.com/lullwake/lullwake/pkg/events"
)

const cancelledOnRequest = "cancelled on request"

var beyondScopes = events.Result{Outcome: events.OutcomeFailed, Reason: events.ReasonNotCancellable, Message: "a cancel needs the scope of the work that it names, or manage"}

// cancel stops the work with a key, and returns the result of the cancel itself.
func (in *Inbox) cancel(c *candidate, key string) (result events.Result, known bool) {
	if j := in.runner.job(key); j != nil {
		if !c.MayCancel(j.entry.Type) {
			return beyondScopes, true
		}
		if !events.MayMean(c.Request, j.entry.Cause.Digest) {
			return meantAnother, true
		}
		in.cancelJob(j, cancelledOnRequest)
		return succeeded, true
	}
	if c.MayCancel(events.TypeSessionWake) && in.record.CancelAlarm(key) {
		return succeeded, true
	}
	read := in.readEntry(key)
	if read == nil {
		return result, false
	}
	// A cancel reaches back only, though on the control subject that is to all of the input.
	queued := in.queuedBefore(c.Item, key)
	if c.queue.control {
		queued = cmp.Or(in.input.find(key), queued)
	}
	switch entry := read.Entry; {
	case entry.Exists() && !entry.Rejected() && !c.MayCancel(entry.Type):
		return beyondScopes, true
	case entry.Exists() && !entry.Rejected() && !events.MayMean(c.Request, entry.Cause.Digest):
		return meantAnother, true
	case entry.Result == nil && entry.Journal != "":
		// The next attachment acts on the mark.
		entry.Cancel = cancelledOnRequest
		in.record.Do(saving(entry))
		if r := in.record; r.Dozes() && len(r.Stops) == 0 {
			r.Wake = true
			r.Save()
		}
		return succeeded, true
	case queued != nil && (!entry.Exists() || entry.Rejected()):
		return in.cancelQueued(c, queued)
	case entry.Result != nil:
		return events.Result{Outcome: events.OutcomeOK, Reason: events.ReasonAlreadyFinished, Message: "the event already has its result"}, true
	case entry.Exists():
		return events.Result{Outcome: events.OutcomeFailed, Reason: events.ReasonNotCancellable, Message: "the suspend or close is already under way"}, true
	}
	return events.Result{Outcome: events.OutcomeFailed, Reason: events.ReasonNotFound, Message: "the session has had no event with that source and id"}, true
}

// cancelQueued answers a waiting event now, rather than when its turn would have come.
func (in *Inbox) cancelQueued(by *candidate, it *Item) (result events.Result, known bool) {
	c, known := in.look(it, false)
	if c != nil && !by.MayCancel(c.Event.Type()) {
		return beyondScopes, known
	}
	if c != nil && !events.MayMean(by.Request, c.Cause.Digest) {
		return meantAnother, known
	}
	if c != nil && !in.repeat(c) {
		if in.runner != nil && in.runner.upload == it {
			in.abortUpload()
		}
		in.answer(c, cancelled("cancelled before it started"))
	}
	return succeeded, known && len(in.asked) == 0
}

// cancelJob marks the entry first, so that the cancel holds across a crash.
func (in *Inbox) cancelJob(j *job, why string) {
	if j.entry.Cancel == "" && j.entry.Result == nil {
		j.entry.Cancel = why
		in.record.Do(saving(j.entry))
	}
	if j.told {
		return
	}
	j.told, j.due = true, in.now
	if j.fetching {
		in.record.Do(Abort{j.entry.Key})
	} else {
		in.record.Do(Cancel{Key: j.entry.Key, Retire: in.runner.ending != nil})
	}
}

func (in *Inbox) abortUpload() {
	if r := in.runner; r.upload != nil && !r.aborted {
		r.aborted = true
		in.record.Do(Abort{r.upload.key})
	}
}
