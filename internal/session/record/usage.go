package record

import (
	"time"

	"github.com/lullwake/lullwake/internal/session/usage"
	"github.com/lullwake/lullwake/pkg/events"
)

// FileUsage adds each day to the one that is stored, unless that has it.
type FileUsage struct{ Days []usage.Day }

// Counted is what a write of the record is the first to have of usage, besides time.
type Counted struct{ Commands, StoredBytes int64 }

// Metering reports whether the record has usage that is not filed, or that grows with time.
func (r *Record) Metering() bool { return r.Change.State.HasPod() || !r.Usage.Empty() }

// Unfiled returns that usage, which is all under the present labels.
func (r *Record) Unfiled(now time.Time) []usage.Tally {
	return r.Usage.Unfiled(r.Change.State, r.ChangedAt, now)
}

func (r *Record) advanceUsage(now time.Time) { r.Usage.Advance(r.Change.State, r.ChangedAt, now) }

// CountWork counts the work of an entry, if it is a command. It is for the moment when the cursor
// passes the entry's own message, which one write stores with the count.
func (e *Editor) CountWork(now time.Time, entry *Entry) {
	isCommand := entry.Type == events.TypeExec || entry.Type == events.TypeCodeRun || entry.Type == events.TypePrompt
	if isCommand && !entry.HandedAt.IsZero() && !entry.Rejected() {
		e.advanceUsage(now)
		e.Usage.CountCommand(entry.HandedAt)
		e.counted.Commands, e.unsaved = e.counted.Commands+1, true
	}
}

// CountSnapshot counts the bytes that an entry's snapshot added, however often it is shown the entry.
func (e *Editor) CountSnapshot(now time.Time, entry *Entry) {
	if entry.Type != events.TypeSnapshotCreate || entry.Result == nil || entry.Result.Added == nil || *entry.Result.Added == 0 {
		return
	}
	if last := e.Usage.Snapshot; last.Log != entry.Log || last.Sequence < entry.Cause.Sequence {
		e.Usage.Snapshot = usage.Message{Log: entry.Log, Sequence: entry.Cause.Sequence}
		e.countStored(now, *entry.Result.Added)
		// Were the next to end before this is stored, a later task could come to it first.
		e.Save()
	}
}

func (e *Editor) countStored(now time.Time, bytes int64) {
	e.advanceUsage(now)
	e.Usage.CountStored(now, bytes)
	e.counted.StoredBytes, e.unsaved = e.counted.StoredBytes+bytes, true
}

// FileUsage moves the usage so far out of the record. It must come before the labels change.
func (e *Editor) FileUsage(now time.Time) {
	if !e.Metering() {
		return
	}
	if e.advanceUsage(now); !e.Usage.Empty() {
		e.Usage.Sealed = true
		e.Save()
		e.fileSealed()
	}
}

// TidyUsage files it if it has grown large, or would otherwise stay in a sleeper's record.
func (e *Editor) TidyUsage(now time.Time) {
	if e.Usage.Crowded() || !e.Change.State.HasPod() {
		e.FileUsage(now)
	}
}

func (e *Editor) fileSealed() {
	if e.Usage.Sealed {
		e.Do(FileUsage{e.Usage.Take().Days(e.Labels)})
		e.unsaved = true
	}
}
