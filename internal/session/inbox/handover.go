package inbox

import (
	"cmp"
	"time"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// A Hindrance keeps work from starting, as a pod's lack of an identity does.
type Hindrance struct {
	// Cause, once it is known, rejects an event that has waited for Patience since then.
	Cause    string
	Since    time.Time
	Patience time.Duration
}

// Hinder says what keeps work from starting now, or with nil that nothing does.
func (in *Inbox) Hinder(h *Hindrance) { in.runner.hindrance = h }

// handOver starts an event's work, or what has to come before that.
func (in *Inbox) handOver(c *candidate) {
	switch r, object := in.runner, events.ObjectOf(c.Request); {
	case r == nil:
		in.copyCurrent(c)
	case in.overtaken(), events.TraitsOf(c.Event.Type()).Alone && r.unsettled():
	case c.uploaded, c.track.steers != "" && object == nil:
		in.start(c)
	case r.yielding, in.upgrading():
	case r.hindrance != nil:
		if h := r.hindrance; h.Cause != "" && max(0, min(in.now.Sub(h.Since), in.now.Sub(c.storedAt))) >= h.Patience {
			in.reject(c, refuse(events.ReasonStartFailed, "%s", record.Clip(h.Cause)))
		}
	case object == nil:
		in.start(c)
	case r.upload == nil:
		// One that was cancelled has to wind down first.
		r.upload, r.aborted = c.Item, false
		in.record.Do(Upload{Key: c.key, Object: *object})
	}
}

// Uploaded answers an [Upload]. failure is its event's result, if it cannot succeed.
func (in *Inbox) Uploaded(failure *events.Result) {
	if r := in.runner; !r.aborted {
		r.upload.uploaded, r.upload.uploadFailure = true, failure
	}
	in.runner.upload = nil
}

// start gives the ledger the work before the runner.
func (in *Inbox) start(c *candidate) {
	profile := in.profile()
	span := in.config.ReserveSpan(c.Cause.TraceParent, c.Cause.TraceState)
	start := Start{Key: c.key, Source: c.Cause.Source, ID: c.Cause.ID, Request: c.Request, TraceParent: cmp.Or(span, c.Cause.TraceParent), StoredAt: c.storedAt}
	if handed := forAgent(c.Input); handed != nil {
		var err error
		if start.Turn, err = events.Encode(*handed); err != nil {
			in.reject(c, refuse(events.ReasonInvalidEvent, "%s", err))
			return
		}
	}
	in.begin(c)
	entry := c.entry
	entry.Journal, entry.Pod, entry.HandedAt, entry.Span = in.record.Journal, in.record.Pod, in.now.UTC(), span
	start.Timeout = setTerms(entry, c.Request, profile)
	if start.Turn != nil {
		start.Timeout, entry.MaxOutput, entry.Type = profile.TurnTimeout, profile.MaxOutput, events.TypePrompt
	}
	entry.Snapshot = in.snapshotWork(c)
	start.Snapshot = entry.Snapshot
	entry.LetSleep = entry.LetSleep || c.Passive
	if c.beside {
		// What steers keeps the session no more awake than its command does.
		entry.Background, entry.LetSleep, entry.Target = true, entry.LetSleep || c.track.steers != "", c.track.target
	}
	if start.MaxOutput = entry.MaxOutput; start.Timeout > 0 {
		entry.Deadline, entry.Dozed = in.now.UTC().Add(start.Timeout), in.record.Dozed
	}
	if c.unread {
		c.presumed, in.runner.presumption = true, &presumption{&CreateEntry{Entry: entry}, c, start}
		in.record.Do(in.runner.presumption.CreateEntry)
		return
	}
	in.record.Do(saving(entry))
	in.launch(c, start)
}

// launch gives the runner work that the ledger has.
func (in *Inbox) launch(c *candidate, start Start) {
	if !c.beside {
		in.siding.starts++
	}
	in.record.Do(start)
	// Its output may come before the reply, and it may even have ended by then.
	in.runner.remove(c.key)
	in.addJob(c.entry)
	in.runner.starting = c
}

// setTerms notes how a request's work is to run, and returns its timeout.
func setTerms(entry *record.Entry, request events.Request, profile catalog.Profile) time.Duration {
	var timeout *events.Duration
	usual := profile.CommandTimeout
	switch request := request.(type) {
	case *events.Exec:
		timeout = request.Timeout
		entry.Background, entry.LetSleep = request.Background, request.Background && request.KeepAwake != nil && !*request.KeepAwake
		if request.Background && !request.Attended {
			// It may be a server.
			usual = profile.Limits.CommandTimeout
		}
	case *events.CodeRun:
		timeout = request.Timeout
	case *events.FileWatch:
		timeout, entry.Background, entry.LetSleep = new(events.Duration), true, !request.KeepAwake
	default:
		return 0
	}
	entry.MaxOutput = profile.MaxOutput
	if timeout == nil {
		return usual
	}
	return time.Duration(*timeout)
}

// Started answers a [Start] that the runner has taken.
func (in *Inbox) Started(now time.Time) {
	r, c := in.runner, in.runner.starting
	if j := r.job(c.key); j != nil {
		in.convey(j)
		in.record.Unfinished = append(in.record.Unfinished, c.key)
	}
	in.pass(c)
	// Watching what runs is no use of the session.
	if r.starting, r.progressed = nil, true; c.track.steers != events.TypeProcessList && !c.Passive {
		in.record.ActiveAt = now.UTC()
	}
}

// Declined answers a [Start] that the runner would not or could not take.
func (in *Inbox) Declined(now time.Time, result events.Result) {
	c := in.runner.starting
	in.now, in.runner.starting, in.declined = now, nil, c.Item
	in.runner.remove(c.key)
	in.complete(c, result)
	// As with any rejection, the event must not be read again.
	in.record.Save()
}

// Unoccupied reports whether an event that came now would be handed over at once.
func (in *Inbox) Unoccupied() bool {
	r := in.runner
	return r != nil && !r.full() && !r.yielding && r.hindrance == nil
}
