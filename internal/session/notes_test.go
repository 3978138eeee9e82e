package session_test

import (
	"github.com/lullwake/lullwake/internal/session/inbox"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

const (
	audited = "audited once"
	erased  = "a purge erases"
)

var purges = []string{`session.purge {}`, `session.purge {} control`}

// checkNotes looks at those of a record that is about to replace the stored one.
func (w *world) checkNotes(notes []record.Note) {
	for _, note := range notes {
		key := record.WorkKey(note.Source, note.ID)
		f := w.fates[key]
		switch {
		case note.Outcome == events.OutcomeRunning:
			w.promise(f.started && f.noted == 0, audited, "work is noted as running that is not: "+note.ID)
			f.shown = true
		case note.Outcome == events.OutcomeRejected || note.Reason == events.ReasonUnprocessable:
			f.notedRejections++
			w.promise(f.notedRejections <= w.copiesOf(key), audited, "a rejection is noted twice: "+note.ID)
		default:
			f.noted++
			w.promise(f.noted == 1, audited, "an event is noted twice: "+note.ID)
			w.promise(f.result != nil && f.result.Outcome == note.Outcome, audited, "an event is noted with another outcome than it has: "+note.ID)
			w.promise(!f.shown || note.Lasting != "", audited, "an entry stays running for ever: "+note.ID)
		}
		w.fates[key] = f
	}
}

func (w *world) copiesOf(key string) (n int) {
	for _, s := range w.sent {
		if s.key == key {
			n++
		}
	}
	return n
}

// checkAllNoted looks at a session at rest.
func (w *world) checkAllNoted() {
	w.promise(len(w.record.Awaited)+len(w.record.Purges) == 0, audited, "the record awaits a result that has come")
	for _, s := range w.sent {
		f := w.fates[s.key]
		w.promise(f.result == nil || f.noted == 1, audited, "an event is not noted: "+s.Cause.ID)
		w.promise(s.result == nil || f.noted+f.notedRejections > 0, audited, "a rejection is not noted: "+s.Cause.ID)
	}
}

// purge has the workflow replaced the first time, as the worker does.
func (a *attempt) purge(p *inbox.Purge) error {
	r := a.editor.Record
	if r.Revision == a.record.Revision {
		a.promise(!a.record.Open && len(r.Labels)+len(r.Env)+len(r.Change.Message)+len(r.Owed)+len(r.Unfinished) == 0, erased, "the record has not been blanked")
		a.promise(len(a.input.after(0)) == len(a.input.after(r.Input.Sequence)), erased, "the input holds settled events")
		a.promise(len(a.control.after(0)) == len(a.control.after(r.Control.Sequence)), erased, "the control log holds settled events")
	}
	if len(r.Spoilt) > 0 {
		a.note(seen, "all is erased")
		p.Result = &events.Result{Outcome: events.OutcomeOK}
		return nil
	}
	a.editor.Spoilt = []string{"run"}
	a.editor.Save()
	if err := a.carryOut(a.editor.Effects()[0]); err != nil {
		return err
	}
	a.note(seen, "the workflow is replaced")
	a.endWorkflow()
	a.rouse()
	return nil
}
