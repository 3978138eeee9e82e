package inbox

import (
	"slices"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

var succeeded = events.Result{Outcome: events.OutcomeOK}

func lost(message string) events.Result {
	return events.Result{Outcome: events.OutcomeLost, Message: message}
}

func cancelled(message string) events.Result {
	return events.Result{Outcome: events.OutcomeCancelled, Message: message}
}

func rejected(refusal *events.Refusal) events.Result {
	return events.Result{Outcome: events.OutcomeRejected, Reason: refusal.Reason, Message: refusal.Message}
}

// begin makes the entry, in memory, that of the candidate's own message.
func (in *Inbox) begin(c *candidate) {
	if c.entry.Exists() && !c.own() {
		in.passRejected(c.entry)
		in.proveCurrent()
	}
	*c.entry = record.Entry{
		Stamp: c.entry.Stamp, Key: c.key, Cause: c.Cause, Log: c.queue.log.ID, Type: c.Event.Type(), OutputAfter: c.outputSeen,
		Command: record.Clip(c.Text()), Passive: c.Passive, Actor: c.Actor, AskedAt: c.storedAt.UTC(),
	}
	if object := events.ObjectOf(c.Request); object != nil {
		c.entry.Object = object.Name
	}
}

// passRejected finishes the message that an entry rejects, if a task was cut off before the record had
// that. Once the entry is replaced, nothing else would keep it from being judged again.
func (in *Inbox) passRejected(entry *record.Entry) {
	for _, it := range slices.Concat(in.input.items, in.control.items) {
		if c := (candidate{Item: it, entry: entry}); entry.Rejected() && it.waits() && c.own() {
			in.record.Do(Repeat{Entry: *entry, Log: entry.Log, Cause: entry.Cause})
			in.pass(&c)
		}
	}
}

// proveCurrent ends a task that has been superseded. Its successor may have rejected the event at
// hand, and the ledger no longer shows that once another message has had the same source and id.
func (in *Inbox) proveCurrent() { in.record.Save() }

func saving(entry *record.Entry) SaveEntry { return SaveEntry{*entry, &entry.Stamp} }

// answer gives an event that was not handed over its result. A conflict ends the task: another has
// judged this event, and the next will see how.
func (in *Inbox) answer(c *candidate, result events.Result) {
	in.begin(c)
	in.setResult(c.entry, result)
	in.record.Do(Settle{SaveEntry: saving(c.entry)})
	in.pass(c)
}

// reject saves the cursor at once. A later attempt may replace the entry, and the event must
// not then be read, and judged, a second time.
func (in *Inbox) reject(c *candidate, refusal *events.Refusal) {
	in.answer(c, rejected(refusal))
	in.record.Save()
}

// answerAside answers a message and leaves the ledger's entry for its source and id alone.
func (in *Inbox) answerAside(c *candidate, result events.Result) {
	aside := record.Entry{Key: c.key, Cause: c.Cause, Log: c.queue.log.ID, Type: c.Event.Type(), SettledAt: in.now.UTC(), Result: &result}
	in.record.Do(Repeat{Entry: aside, Log: aside.Log, Cause: c.Cause, Aside: true})
	aside.Actor, aside.AskedAt, aside.Command = c.Actor, c.storedAt, c.Text()
	in.note(&aside)
	in.finish(c.Item)
}

// complete gives an event that already has its entry a result.
func (in *Inbox) complete(c *candidate, result events.Result) {
	in.settle(c.entry, result)
	in.pass(c)
}

// settle stores a result unless the entry has one, and publishes whichever stands.
func (in *Inbox) settle(entry *record.Entry, result events.Result) {
	defer in.noteSettled(entry)
	switch {
	case !entry.Exists():
		// The ledger has lost it, and with it whom to answer.
		return
	case entry.Result != nil:
		in.record.Do(Repeat{Entry: *entry, Log: entry.Log, Cause: entry.Cause})
	default:
		in.setResult(entry, result)
		in.record.Do(Settle{SaveEntry: saving(entry), Insist: true})
	}
	in.record.CountSnapshot(in.now, entry)
	in.record.Unfinished = slices.DeleteFunc(in.record.Unfinished, func(key string) bool { return key == entry.Key })
	in.record.SaveLater()
}

// payOwed gives the results that a change of state has decided.
func (in *Inbox) payOwed() {
	for r := in.record; len(r.Owed) > 0 && !r.Pending(); r.PayFirst() {
		read := in.readEntry(r.Owed[0].Key)
		if read == nil {
			return
		}
		in.settle(read.Entry, r.Owed[0].Result)
		r.SaveLater()
		clear(in.answered)
	}
}

func (in *Inbox) setResult(entry *record.Entry, result events.Result) {
	if (entry.Type == events.TypeExec || entry.Type == events.TypeCodeRun) && result.Outcome != events.OutcomeRejected && result.Stdout == nil {
		result.Stdout, result.Stderr, result.Truncated = new(""), new(""), new(result.Outcome == events.OutcomeLost)
	}
	entry.Result, entry.SettledAt = new(owningUpTo(entry.Dropped, result)), in.now.UTC()
}
