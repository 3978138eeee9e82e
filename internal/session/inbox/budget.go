package inbox

import (
	"maps"
	"strings"
	"time"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// agentEvents is the key in [record.Entry.Dropped] for what an agent has emitted.
const agentEvents = events.Stream(events.KindAgent)

// affords reports whether an event is known to fit the tenant's storage, and rejects one that does not.
func (in *Inbox) affords(c *candidate) bool {
	if c.uploaded || in.costsNothing(c.Request) {
		return true
	}
	weigh := &Weigh{}
	if object := events.ObjectOf(c.Request); object != nil {
		weigh.Brought = object.Size
	}
	if weigh = ask(in, c.Item, weigh); weigh == nil || weigh.Shortage == "" {
		return weigh != nil
	}
	if key := in.alarmKey(c); key != "" {
		// An alarm that was accepted has been promised its wake.
		if set := in.readEntry(key); set == nil || set.Entry.Alarm != nil {
			return set != nil
		}
	}
	if in.record.Rests() {
		// It is in use, and only the budget keeps it asleep.
		in.record.WantedAt = in.now.UTC()
	}
	in.reject(c, refuse(events.ReasonQuota, "%s", weigh.Shortage))
	return false
}

// costsNothing reports whether a request only ends something, or keeps a timer from doing so. One
// that opens a session leaves a record, and there is no end to such names.
func (in *Inbox) costsNothing(request events.Request) bool {
	switch request := request.(type) {
	case *events.Cancel:
		return true
	case *events.SessionPurge:
		// Its id has to be remembered even if it finds nothing, as the name may be opened later.
		return in.record.Unpurged()
	case *events.ProcessInput:
		return false
	case *events.SessionOpen:
		moves := func(asked *events.Duration, has time.Duration) bool {
			return asked != nil && time.Duration(*asked) != has
		}
		deadline := request.Deadline
		setsDeadline := deadline != nil && (deadline.After != nil || deadline.Then != "" || deadline.OnAutoResume != nil)
		return in.record.Open && len(request.Env)+len(request.Labels) == 0 &&
			(setsDeadline || moves(request.MaxLifetime, in.record.MaxLifetime) || moves(request.MaxAsleep, in.record.MaxAsleep))
	}
	return in.record.Open && onlyEnds(request)
}

// drop notes in the ledger where something was first dropped, so that the result says so whichever
// task gives it.
func (in *Inbox) drop(entry *record.Entry, stream events.Stream, offset int64) {
	if _, noted := entry.Dropped[stream]; !noted && entry.Result == nil {
		dropped := map[events.Stream]int64{stream: offset}
		maps.Copy(dropped, entry.Dropped)
		entry.Dropped = dropped
		in.record.Do(saving(entry))
	}
}

// owningUpTo returns a result that is true about what was dropped.
func owningUpTo(dropped map[events.Stream]int64, result events.Result) events.Result {
	var what []string
	if offset, cut := dropped[events.Stdout]; cut {
		result.StdoutBytes, result.Capped = offset, true
	}
	if offset, cut := dropped[events.Stderr]; cut {
		result.StderrBytes, result.Capped = offset, true
	}
	_, emitted := dropped[agentEvents]
	if emitted {
		what = append(what, "emitted events")
	}
	if len(dropped) > len(what) {
		what = append(what, "output events")
	}
	if len(what) > 0 {
		note := strings.Join(what, " and ") + " were dropped, as the tenant has used its storage budget"
		result.Message = strings.TrimPrefix(result.Message+"; "+note, "; ")
	}
	return result
}
