package inbox

import "github.com/lullwake/lullwake/pkg/events"

// refit has a session that has no sandbox to go by follow its profile, as a new one would.
func (in *Inbox) refit() {
	if r := in.record; r.Bare() {
		if profile, err := in.config.Catalog.Resolve(in.address.Tenant, r.Profile); err == nil {
			r.Namespace, r.Container = profile.Namespace, profile.Container
		}
	}
}

// wakesAtOnce reports whether a waiting event is going to wake a session that is on its way to sleep as
// a snapshot. It may wait behind a suspend, and so not have been judged.
func (in *Inbox) wakesAtOnce(head *Item) (wakes, known bool) {
	if head == nil || in.record.Change.State != events.StateSuspending || !in.profile().SleepsAsSnapshot {
		return false, true
	}
	c, known := in.look(head, true)
	if c == nil || c.entry == nil || c.entry.Result != nil {
		return false, known
	}
	switch request := c.Request.(type) {
	case *events.SnapshotCreate:
		return false, true
	case *events.SessionWake:
		return !request.Timed(), true
	}
	return in.isWork(c.Input) || isForeign(c.Input), true
}
