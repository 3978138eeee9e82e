package inbox

import (
	"slices"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// Nearly all work is new. So work that could start at once is presumed to be, and its entry is written
// on condition that the ledger has none. That spares it the wait for a read.

// CreateEntry is a question: it writes an entry, unless the ledger has one with that key.
type CreateEntry struct {
	// Entry is given its OutputAfter and its stamp.
	Entry *record.Entry

	Created bool
}

// presumption is work that starts if its entry has been created.
type presumption struct {
	*CreateEntry
	candidate *candidate
	start     Start
}

// presumeNew reports whether it has dealt with an event for now. It answers none: that takes the ledger's word.
func (in *Inbox) presumeNew(it *Item) bool {
	if it.presumed || it.input == nil || !in.plainWork(it) {
		return false
	}
	c := &candidate{Item: it, Input: it.input, entry: &record.Entry{Key: it.key}, unread: true}
	if in.judge(c) != nil {
		return false
	}
	weigh := ask(in, it, &Weigh{})
	if weigh != nil && weigh.Shortage == "" {
		in.act(c)
	}
	return in.record.Pending()
}

// plainWork reports whether nothing but its entry has to be stored before an event's work starts.
func (in *Inbox) plainWork(it *Item) bool {
	request := it.input.Request
	if in.runner == nil || in.runner.hindrance != nil || !in.record.Open || in.record.Paused != "" || request == nil {
		return false
	}
	traits := events.TraitsOf(request.Type())
	return traits.Work && !traits.Alone && it.track.steers == "" && forAgent(it.input) == nil && events.ObjectOf(request) == nil &&
		in.runner.job(it.key) == nil && !slices.Contains(in.record.Unfinished, it.key)
}

// followPresumption comes before all else, since the ledger already says that the work was handed over.
func (in *Inbox) followPresumption() {
	if in.runner == nil || in.runner.presumption == nil {
		return
	}
	p := in.runner.presumption
	if in.runner.presumption = nil; p.Created {
		in.taking = p.candidate.Item
		in.launch(p.candidate, p.start)
	}
}
