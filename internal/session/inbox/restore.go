package inbox

import (
	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// An event that was waiting in a backup has most likely been carried out since, or cancelled.

func (in *Inbox) fromBackup(c *candidate) bool { return c.storedAt.Before(in.record.RestoredAt) }

// destroys reports whether a request is there to do away with a workspace's files.
func destroys(request events.Request) bool {
	switch request.(type) {
	case *events.SessionClose, *events.SessionPurge, *events.SnapshotRestore, *events.FileRemove:
		return true
	}
	return false
}

// doubtTimers follows an event that may have set them.
func (in *Inbox) doubtTimers(c *candidate) {
	if in.fromBackup(c) {
		in.record.RelaxTimers(in.now, TimersOf(in.profile()))
	}
}

// TimersOf returns what a restore has to know of a profile.
func TimersOf(p catalog.Profile) record.ProfileTimers {
	return record.ProfileTimers{Lifetime: p.MaxLifetime, LifetimeLimit: p.Limits.MaxLifetime, Asleep: p.MaxAsleep, AsleepLimit: p.Limits.MaxAsleep}
}
