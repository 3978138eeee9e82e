package session_test

import (
	"slices"

	"github.com/lullwake/lullwake/internal/session/inbox"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// runner stands in for the one in a sandbox. Its journal is on the volume, and outlives the pod.
type runner struct {
	volume, journal string
	// fresh says that the workspace was empty when the journal was made.
	fresh        bool
	pod, process string
	// fence is the highest seen, and stream that of the task whose stream is open.
	fence, stream uint64
	quiesced      bool
	// frozen has its work stand still, until an attachment thaws it.
	frozen bool
	// stuck has it take no notice of cancels, and declines is its answer to new work.
	stuck    bool
	declines *events.Result
	// outdated says that it is of the release before, until its pod goes.
	outdated bool

	// files are what its workspace holds. used says that it has been filled, or reached without a seed.
	files string
	used  bool

	running []work
	// outbox has the items that are not acknowledged. The last had offset.
	outbox []item
	offset uint64
}

type work struct {
	key, name              string
	background, keepsAwake bool
	// snapshot says that it ends only once its bytes have been conveyed.
	snapshot bool
	// reads says that a command takes input at once. writesTo is the command of input that has to wait.
	reads    bool
	writesTo string
}

type item struct {
	offset uint64
	key    string
	// It has one of these. An outcome may have content to fetch.
	output  *events.Output
	change  *events.FileChange
	emitted []byte
	outcome *events.Result
	content bool
}

func (r *runner) clone() *runner {
	c := *r
	c.running, c.outbox = slices.Clone(r.running), slices.Clone(r.outbox)
	return &c
}

// runnerOf returns the one that runs in a sandbox now, or nil.
func (w *world) runnerOf(incarnation uint64) *runner {
	b, r := w.boxes[incarnation], w.runners[incarnation]
	if !b.ready {
		return nil
	}
	volume := b.storage
	if w.record.Ephemeral {
		volume = b.pod
	}
	if r == nil || r.volume != volume {
		r = &runner{volume: volume, journal: w.uid("J"), fresh: true}
		w.runners[incarnation] = r
	}
	if r.pod != b.pod {
		r.pod, r.outdated = b.pod, false
		r.restart(w.uid("R"))
	}
	return r
}

// runner returns the session's present one, or nil.
func (w *world) runner() *runner { return w.runnerOf(w.record.Incarnation) }

func (r *runner) restart(process string) {
	for len(r.running) > 0 {
		r.end(r.running[0].key, events.Result{Outcome: events.OutcomeLost, Reason: "sandbox_died", Message: "the runner was restarted"})
	}
	r.process, r.stream, r.frozen = process, 0, false
}

// known returns the keys of the work whose outcome is not acknowledged.
func (r *runner) known() (keys []string) {
	for _, it := range r.outbox {
		if it.outcome != nil {
			keys = append(keys, it.key)
		}
	}
	for _, work := range r.running {
		keys = append(keys, work.key)
	}
	return keys
}

func (r *runner) put(it item) {
	r.offset++
	it.offset = r.offset
	r.outbox = append(r.outbox, it)
}

// end gives running work its outcome, and reports whether it was running.
func (r *runner) end(key string, outcome events.Result) bool {
	i := slices.IndexFunc(r.running, func(work work) bool { return work.key == key })
	if i >= 0 {
		r.running = slices.Delete(r.running, i, i+1)
		r.put(item{key: key, outcome: &outcome})
		if input := r.writing(key); input != nil {
			r.end(input.key, tooLate)
		}
	}
	return i >= 0
}

func (r *runner) busy() bool {
	return r != nil && !r.frozen && slices.ContainsFunc(r.running, func(work work) bool { return work.keepsAwake })
}

var ok = events.Result{Outcome: events.OutcomeOK}

// start runs work unless the journal has it, or returns why it will not.
func (a *attempt) start(r *runner, start inbox.Start, entry *record.Entry) (declined *events.Result) {
	switch {
	case slices.Contains(r.known(), start.Key):
		return nil
	case r.declines != nil:
		return r.declines
	}
	a.note(seen, "start %s%s", a.nameOf(entry.Cause), shownTurn(start.Turn))
	a.checkStart(r, entry)
	a.checkFiles(r)
	if events.TraitsOf(entry.Type).Steers {
		r.steer(start, entry.Target)
		return nil
	}
	if start.Snapshot != nil {
		r.running = append(r.running, work{key: start.Key, name: entry.Cause.ID, keepsAwake: true, snapshot: true})
		return nil
	}
	exec, _ := start.Request.(*events.Exec)
	if exec != nil {
		a.write(r, r.files+" "+entry.Cause.ID)
	}
	if !lasts(start.Request) {
		_, read := start.Request.(*events.FileRead)
		r.put(item{key: start.Key, outcome: &ok, content: read})
		return nil
	}
	r.running = append(r.running, work{
		key: start.Key, name: entry.Cause.ID, background: entry.Background, keepsAwake: !entry.LetSleep, reads: exec != nil && exec.Command.Line == readsAtOnce,
	})
	return nil
}

// lasts reports whether work runs until it is ended. All other ends at once.
func lasts(request events.Request) bool {
	switch request := request.(type) {
	case *events.Exec:
		return request.Command.Line != "true"
	case *events.CodeRun:
		return request.Code != "1"
	case *events.FileWatch:
		return request.Path != ""
	}
	return false
}

type shownTurn []byte

func (t shownTurn) String() string {
	if t == nil {
		return ""
	}
	e := decode(string(t)).Event
	return ", a turn with " + e.ID() + " " + e.Type() + " " + string(e.Data())
}
