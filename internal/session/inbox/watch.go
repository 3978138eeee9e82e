package inbox

import (
	"time"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// watchChanges is the key in [record.Entry.Dropped] for what a watch has seen.
const watchChanges = events.Stream("changes")

// PublishChange stores what a watch has seen.
type PublishChange struct {
	Entry  record.Entry
	Change events.FileChange
}

// Changed takes a change from running work, which counts for size bytes of output. exhausted says
// that the tenant may store no more.
func (in *Inbox) Changed(now time.Time, key string, change events.FileChange, size int64, exhausted bool) {
	j := in.runner.job(key)
	in.now, j.published, j.heardAt = now, j.published+size, now
	_, cut := j.entry.Dropped[watchChanges]
	switch {
	case j.entry.Type != events.TypeFileWatch || j.entry.Result != nil || cut || j.published > j.entry.MaxOutput:
		// The runner applies the cap too, but it is not trusted to.
	case exhausted:
		// A watch that went on would have a gap that nothing shows.
		in.cancelJob(j, "the watch has missed changes")
		in.drop(j.entry, watchChanges, change.Index)
	default:
		in.record.Do(PublishChange{Entry: *j.entry, Change: change})
	}
}
