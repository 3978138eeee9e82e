package inbox

import "github.com/lullwake/lullwake/pkg/events"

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
		limits := in.profile().Limits
		in.record.RelaxTimers(in.now, limits.MaxLifetime, limits.MaxAsleep)
	}
}
