package inbox

import (
	"slices"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// candidate is an event being dealt with, and the ledger's entry for its source and id.
type candidate struct {
	*Item
	*events.Input
	entry      *record.Entry
	outputSeen uint64
	// unread says that the ledger has not been asked, and is presumed to have no entry.
	unread bool
	// named says what the snapshot that it names is, once that has been looked up.
	named *FindSnapshot
}

// own reports whether the entry was made for this very message, by a task that was cut off.
func (c *candidate) own() bool {
	return c.entry.Log == c.queue.log.ID && c.entry.Cause.Sequence == c.sequence
}

// take deals with an event, or leaves it not done if it has to wait. No event holds the queue by
// failing: after a few tasks have, it is passed over.
func (in *Inbox) take(it *Item) {
	in.taking = it
	hopeless := in.record.Trouble.GivesUpOn(it.name())
	if !hopeless && in.presumeNew(it) {
		return
	}
	switch c, known := in.look(it, hopeless); {
	case !known:
	case c == nil:
		in.finish(it)
	case hopeless:
		in.passOver(c)
	case in.repeat(c):
	case c.uploadFailure != nil:
		in.answer(c, *c.uploadFailure)
		in.record.Save()
	case !in.lookUp(c):
	default:
		if refusal := in.judge(c); refusal != nil {
			in.reject(c, refusal)
		} else if in.affords(c) {
			in.act(c)
		}
	}
	if !in.record.Pending() {
		in.taking = nil
	}
}

// look returns nil for an event that is no longer in the log.
func (in *Inbox) look(it *Item, tolerant bool) (c *candidate, known bool) {
	input, known := in.load(it)
	if input == nil {
		return nil, known
	}
	read := ask(in, it.key, &ReadEntry{Key: it.key, Tolerant: tolerant})
	if read == nil {
		return nil, false
	}
	return &candidate{Item: it, Input: input, entry: read.Entry, outputSeen: read.OutputSeen}, true
}

// repeat deals with an event that the ledger already knows: a duplicate, or one read again.
func (in *Inbox) repeat(c *candidate) (seen bool) {
	switch entry := c.entry; {
	case !entry.Exists(), entry.Rejected() && !c.own():
		return in.copied(c)
	case entry.Cause.Digest != c.Cause.Digest:
		// The entry stays that of the event that had the id first.
		in.proveCurrent()
		in.answerAside(c, rejected(refuse(events.ReasonIDReused,
			"this source and id have been used for an event with another type or data; use a new id")))
		return true
	case entry.Result != nil:
		if c.own() && entry.Journal != "" && !entry.LetSleep {
			// Quick work may have come and gone without the record being saved.
			in.Touched(entry.SettledAt)
		}
		if entry.Log != c.queue.log.ID || entry.Cause.Sequence > c.sequence {
			in.proveCurrent()
		}
		in.record.Do(Repeat{Entry: *entry, Log: c.queue.log.ID, Cause: c.Cause})
	case entry.Journal != "":
		return in.handedOver(c)
	case c.own() && !in.awaitsStop(c.key):
		// A stop that was cut off before the record had it.
		return false
	}
	in.pass(c)
	return true
}

// handedOver deals with an event whose work may have reached a runner, and has no result.
func (in *Inbox) handedOver(c *candidate) (seen bool) {
	switch {
	case slices.Contains(in.record.Unfinished, c.key) || c.queue.control && !c.beside:
		// The one result answers this message too.
		in.pass(c)
	case in.runner == nil && in.record.Open && in.standingRefusal(c) == nil:
		// Only the runner can tell.
	case in.runner == nil || c.entry.Journal != in.record.Journal:
		// A successor may have handed it to a sandbox that this task does not know of.
		in.proveCurrent()
		in.complete(c, lost("the sandbox that it was handed to is gone"))
	case c.entry.Cancel != "":
		in.proveCurrent()
		in.complete(c, cancelled(c.entry.Cancel))
	default:
		// The journal that it was meant for is whole and does not have it, so it never started.
		return false
	}
	return true
}

// passOver answers an event that cannot be processed with as much as is known to be true.
func (in *Inbox) passOver(c *candidate) {
	result := lost("Lullwake could not process the event: " + in.record.Trouble.Cause)
	result.Reason = events.ReasonUnprocessable
	switch entry := c.entry; {
	case slices.Contains(in.record.Unfinished, c.key) || in.awaitsStop(c.key):
		in.pass(c)
	case entry != nil && (!entry.Exists() || entry.Rejected() && !c.own() || c.own() && entry.Result == nil && entry.Journal == ""):
		in.reject(c, &events.Refusal{Reason: result.Reason, Message: result.Message})
	case entry != nil && c.own() && entry.Result == nil:
		in.complete(c, result)
	default:
		// The ledger cannot say whether this source and id have run, so it is left as it is.
		in.answerAside(c, result)
	}
}

func (in *Inbox) awaitsStop(key string) bool {
	return in.awaitsPurge(key) || slices.ContainsFunc(in.record.Stops, func(stop record.Stop) bool { return stop.Key == key })
}
