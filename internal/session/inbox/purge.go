package inbox

import (
	"slices"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
)

// A purge is in the record from before the close until after its result, so any task finishes it.
// Meanwhile every other event is rejected, and nothing new can be stored beside what is being erased.

// Purge erases what is stored of a closed session outside its record and its logs. It can be repeated.
type Purge struct {
	// Result stays nil if the workflow has been replaced, and its successor is to go on.
	Result *events.Result
}

func isPurge(request events.Request) bool {
	_, is := request.(*events.SessionPurge)
	return is
}

// purge accepts one. A session that is open is closed first.
func (in *Inbox) purge(c *candidate) {
	r := in.record
	in.begin(c)
	r.Do(saving(c.entry))
	if r.Purges = append(r.Purges, c.key); r.Open {
		r.Stops, r.Wake = append(r.Stops, record.Stop{Key: c.key, Close: true}), false
	}
	in.pass(c)
	r.Save()
}

// erase carries out the purges, once the session is closed and every event so far has its answer.
func (in *Inbox) erase() {
	r := in.record
	if len(r.Purges) == 0 || r.Open || in.waiting() != nil {
		return
	}
	if !in.blanked {
		in.blanked = true
		r.FileUsage(in.now)
		r.Blank()
		for _, q := range []*Queue{in.input, in.control} {
			q.cursor.Untrimmed++
		}
		r.SaveLater()
		in.checkpoint()
		return
	}
	purge := ask(in, nil, &Purge{})
	if purge == nil {
		return
	}
	if purge.Result == nil {
		in.conclude(signals.TaskDone{})
		return
	}
	r.EndPurges(in.now, *purge.Result)
	in.blanked = false
	r.Save()
}

func (in *Inbox) awaitsPurge(key string) bool { return slices.Contains(in.record.Purges, key) }
