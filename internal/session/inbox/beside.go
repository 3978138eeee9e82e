package inbox

import (
	"cmp"
	"slices"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// Work with queue: false, and what steers a process, takes no turn. It goes beside the queue.

// maxYields is how much earlier work may start first, if that can start at once. So a short burst
// starts in the order that it was sent in, and a long backlog delays nothing.
const maxYields = 16

// A track is a line of events beside the queue, of which only the first can go.
type track struct {
	// steers is their type, if they steer, and target the key of the command that they are for.
	steers, target string
	// uploads keeps work that has an object to send from holding up the rest.
	uploads bool
}

// siding has the events of both logs that wait beside the queue.
type siding struct {
	tracks map[track][]*Item
	// starts counts the work that has started in its turn.
	starts int
	// compared is how far the input had been read before the control log last was.
	compared uint64
}

func (s *siding) add(it *Item, request events.Request) {
	it.beside, it.hasObject, it.startsBefore = true, events.ObjectOf(request) != nil, s.starts
	if !events.TraitsOf(request.Type()).Steers {
		it.track.uploads = it.hasObject
	} else if it.track.steers = request.Type(); it.track.steers == events.TypeProcessInput {
		it.queue.inputs++
	}
	if source, id := events.TargetOf(request); id != "" {
		it.track.target = record.WorkKey(source, id)
	}
	line := s.tracks[it.track]
	at := len(line)
	for at > 0 && it.before(line[at-1]) {
		at--
	}
	s.tracks[it.track] = slices.Insert(line, at, it)
}

func (s *siding) remove(it *Item) {
	if it.track.steers == events.TypeProcessInput {
		it.queue.inputs--
	}
	switch line := s.tracks[it.track]; {
	case len(line) == 1:
		delete(s.tracks, it.track)
	case line[0] == it:
		s.tracks[it.track] = line[1:]
	default:
		s.tracks[it.track] = slices.DeleteFunc(line, func(other *Item) bool { return other == it })
	}
}

// pick returns the first of a track that is to go next, of those that are wanted, or nil.
func (s *siding) pick(wanted func(*Item) bool) (best *Item) {
	for _, line := range s.tracks {
		if it := line[0]; (best == nil || it.outranks(best)) && wanted(it) {
			best = it
		}
	}
	return best
}

// outranks keeps a keystroke from waiting for a backlog of work.
func (it *Item) outranks(other *Item) bool {
	if aimed := it.track.target != ""; aimed != (other.track.target != "") {
		return aimed
	}
	return it.before(other)
}

// before orders the messages of both logs. Only the time can order those of two streams.
func (it *Item) before(other *Item) bool {
	if it.queue == other.queue {
		return it.sequence < other.sequence
	}
	return it.storedAt.Before(other.storedAt) || it.storedAt.Equal(other.storedAt) && other.queue.control
}

// takeBeside takes an event that is to go before the next in turn, or any if that is nil. It
// reports whether something came of that.
func (in *Inbox) takeBeside(next *Item) bool {
	if len(in.siding.tracks) == 0 || in.runner != nil && in.overtaken() {
		return false
	}
	for tried := map[*Item]bool{}; ; {
		it := in.siding.pick(func(it *Item) bool {
			ahead := next == nil || it.before(next) || in.siding.starts-it.startsBefore >= maxYields
			return ahead && !tried[it] && in.mayGo(it)
		})
		switch {
		case it == nil:
			return false
		case it.track.target != "" && it.queue == in.input && it.sequence > in.siding.compared:
			// Its command, or the input before it, may have gone to the control subject.
			in.Reread()
			in.readLogs()
		default:
			in.take(it)
		}
		if tried[it] = true; it.done || in.record.Pending() {
			return true
		}
	}
}

// mayGo reports whether the first of a track is worth a look at the ledger.
func (in *Inbox) mayGo(it *Item) bool {
	switch r := in.runner; {
	case in.handedOverAlready(it.key):
		return true
	case in.stopping(), r != nil && (r.halted() || it.hasObject && !it.uploaded && r.upload != nil):
		return false
	case (it.track.steers == "" || it.track.steers == events.TypeProcessList) && in.clearsTheWayBefore(it):
		return false
	case it.track.steers != "":
		return in.maySteer(it)
	default:
		return !in.input.replacesBefore(it) && (r == nil || !r.atCapacity())
	}
}

// clearsTheWayBefore reports whether an earlier snapshot or rollback has its turn, and waits only for work
// beside the queue to end. It would wait for ever if more kept starting.
func (in *Inbox) clearsTheWayBefore(later *Item) bool {
	next := in.input.next()
	return next != nil && next.alone && next.before(later) && in.runner != nil &&
		!slices.ContainsFunc(in.runner.jobs, func(j *job) bool { return !j.entry.Background })
}

func (in *Inbox) handedOverAlready(key string) bool {
	return slices.Contains(in.record.Unfinished, key)
}

// awaitsBeside reports whether the next in turn has to let an earlier event start first. Input that
// a program does not read holds up nothing.
func (in *Inbox) awaitsBeside(next *Item) bool {
	return in.siding.pick(func(it *Item) bool { return it.before(next) && (it.track.steers == "" || in.runner == nil) }) != nil
}

// waiting returns the first event of the input that is not done, or else of the control log, or nil.
func (in *Inbox) waiting() *Item { return cmp.Or(in.input.head(), in.control.head()) }

// queuedBefore returns an earlier event with a key, which is yet to start, or nil.
func (in *Inbox) queuedBefore(later *Item, key string) *Item {
	for _, q := range []*Queue{in.input, in.control} {
		if it := q.find(key); it != nil && (it.beside || q == in.input) && it.before(later) {
			return it
		}
	}
	return nil
}
