package session_test

import (
	"fmt"
	"maps"
	"time"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/usage"
	"github.com/lullwake/lullwake/pkg/events"
)

const (
	usageHolds = "usage holds"
	// These are what each snapshot adds to the store.
	snapshotBytes, stowBytes = 1000, 1
)

// books has the filed usage, and what is known of the truth without the record's meter.
type books struct {
	// days is never changed in place.
	days map[usage.Key]usage.Day
	// awakeFor and dozingFor are the milliseconds of the states that have ended.
	awakeFor, dozingFor, stows int64
}

func (w *world) fileUsage(days []usage.Day) {
	w.days = maps.Collect(maps.All(w.days))
	for _, day := range days {
		key := day.Key(address.Session)
		if stored := w.days[key]; stored.Add(day) {
			w.days[key] = stored
			w.note(written, "usage: filed")
		}
	}
}

func (b *books) spend(state events.State, from, to time.Time) {
	if spent := to.UnixMilli() - from.UnixMilli(); state == events.StateDozing {
		b.dozingFor += spent
	} else if state.HasPod() {
		b.awakeFor += spent
	}
}

func (w *world) keepBooks(save record.Save) {
	for _, t := range save.Transitions {
		w.spend(t.Previous, t.Since, t.Since.Add(t.Spent))
	}
	if save.Record.Stowed && !w.record.Stowed {
		w.stows++
	}
}

// usage answers as ingest does.
func (w *world) usage(by string) events.Usage {
	sum := usage.NewSum(events.UsageQuery{From: dawn, To: w.now.Add(time.Hour), By: by})
	sum.Unfiled(address.Session, w.record.Labels, w.record.Unfiled(w.now))
	for key, day := range w.days {
		_ = sum.Filed(key, day) // It fails only for very many rows.
	}
	answer, _ := sum.Answer()
	return answer
}

// checkUsage looks at a session at rest.
func (w *world) checkUsage() {
	truth := w.books
	truth.spend(w.record.Change.State, w.record.ChangedAt, w.now)
	want := events.Amounts{AwakeSeconds: float64(truth.awakeFor) / 1000, DozingSeconds: float64(truth.dozingFor) / 1000, StoredBytes: w.stows * stowBytes}
	for key, entry := range w.ledger {
		switch entry.Type {
		case events.TypeExec, events.TypeCodeRun, events.TypePrompt:
			// Of work that was cut off on its way to the runner, nobody can say whether it started.
			if w.fates[key].started || entry.Journal != "" && !entry.Rejected() {
				want.Commands++
			}
		case events.TypeSnapshotCreate:
			if entry.Result != nil && entry.Result.Outcome == events.OutcomeOK {
				want.StoredBytes += snapshotBytes
			}
		}
	}
	if got := w.usage(events.ByTenant).Total; got != want {
		w.promise(false, usageHolds, fmt.Sprintf("it is %+v, and should be %+v", got, want))
	}
	w.promise(w.record.Change.State.HasPod() || !w.record.Metering(), asleepIsFree, "a session without a pod has usage to file")
}

func (w *world) showUsage(by string) {
	for _, row := range w.usage(by).Rows {
		w.note(seen, "usage %s%s: awake %gs, dozing %gs, %d commands, %d bytes", row.Session, row.Value, row.AwakeSeconds, row.DozingSeconds, row.Commands, row.StoredBytes)
	}
}
