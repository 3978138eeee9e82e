package session_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/internal/session/spares"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

const spareCheck = 30 * time.Second

// shelf is the spares of the session's profile: in NATS, in the cluster, and in the workers' hands.
type shelf struct {
	// The stocks' slices are never changed in place.
	stock, backup spares.Stock
	// spareBoxes are by id. One that the session marks moves to the cluster's boxes.
	spareBoxes map[string]spareBox
	// chores are those of any number of keepers, so they may end in any order, or never.
	chores []chore
	// given are the spares that the stock has given out, since it last came back from a backup.
	given []string
	// strays says that the reaper has been left a spare: by a restore, a refusal or a late creation.
	strays bool
}

type spareBox struct {
	box
	// rivals says that another session has marked it.
	rivals bool
}

type chore struct {
	spares.Spare
	order spares.Order
	found *spares.Finding
}

func (s shelf) afterCrash() shelf {
	s.spareBoxes, s.chores, s.given = maps.Clone(s.spareBoxes), nil, slices.Clip(s.given)
	return s
}

func (w *world) order() spares.Order {
	return spares.OrderFor(w.catalog, spares.Key{Tenant: address.Tenant, Profile: catalog.DefaultName}, spareCheck)
}

// editStock returns the stock to be changed in one compare-and-set.
func (w *world) editStock() *spares.Stock {
	w.stock.Spares = slices.Clone(w.stock.Spares)
	return &w.stock
}

func (w *world) take(order spares.Order) (spare spares.Spare, taken bool) {
	if spare, taken = w.editStock().Take(w.now, order); taken {
		id := spare.Sandbox.Ref.Spare
		w.note(written, "stock: %s taken", id)
		w.promise(!slices.Contains(w.given, id), sparesHold, "a spare is given out twice")
		w.given = append(w.given, id)
	}
	return spare, taken
}

// unmarked returns a spare that no session has marked.
func (w *world) unmarked(id string) (b spareBox, exists bool) {
	b, exists = w.spareBoxes[id]
	return b, exists && !b.rivals
}

func (w *world) deleteSpare(id string) {
	if _, exists := w.unmarked(id); exists {
		delete(w.spareBoxes, id)
		w.note(written, "cluster: spare %s deleted", id)
	}
}

// takeSpare and the next two are services/worker/internal/provision/spare.go.
func (a *attempt) takeSpare() bool {
	order := a.order()
	if a.editor.Profile != order.Profile.Name || !order.Serves(a.editor.Record) {
		return a.finish()
	}
	spare, taken := a.take(order)
	if !taken {
		return a.finish()
	}
	a.next = func(a *attempt) bool {
		status := a.editor.TakeSpare(a.now, spare.Sandbox, spare.Pin)
		a.marks = true
		return a.then(func(a *attempt) bool { return a.serveOn(status) })
	}
	return true
}

// mark reports whether the task knows that it has marked its spare.
func (a *attempt) mark() bool {
	id, incarnation := a.editor.Spare, a.editor.Incarnation
	b, free := a.unmarked(id)
	_, hasOther := a.boxes[incarnation]
	// A call that is late can still get in the way of the next task's start, and that is all.
	inTime := a.record.Incarnation == incarnation && a.record.Change.State.Starts()
	// One that fails may have got through.
	if !free || !b.ready || b.unfit || hasOther || !inTime || a.apiFault == signals.FaultRefused || a.apiFault != "" && a.bias%2 == 0 {
		a.note(planned, "spare %s cannot be marked", id)
		return false
	}
	a.promise(a.record.Spare == id, sparesHold, "a spare has the mark of a session whose record does not name it")
	delete(a.spareBoxes, id)
	a.boxes[incarnation], a.beganAs[incarnation] = b.box, id
	a.changed(incarnation)
	a.note(written, "claim: spare %s marked", id)
	return a.apiFault == ""
}

// settleSpare reports whether it has dropped the session's.
func (a *attempt) settleSpare() bool {
	if a.editor.Spare == "" {
		return false
	}
	a.deleteSpare(a.editor.Spare)
	_, marked := a.boxes[a.editor.Incarnation]
	if !marked {
		a.note(planned, "the session does without its spare")
		a.editor.DropSpare()
	}
	return !marked
}

// rivalTakes is another session, which may die before its mark.
func (w *world) rivalTakes(marks bool) {
	spare, taken := w.take(w.order())
	if id := spare.Sandbox.Ref.Spare; taken && marks {
		if b, free := w.unmarked(id); free {
			w.spareBoxes[id] = spareBox{b.box, true}
		}
	}
}

// plan is a keeper's look at the stock.
func (w *world) plan() {
	order := w.order()
	for _, spare := range w.editStock().Plan(w.now, order, func() string { return w.uid("X") }) {
		w.chores = append(w.chores, chore{Spare: spare, order: order})
	}
	w.promise(w.stock.Count(spares.Ready)+w.stock.Count(spares.Making) <= order.Count, sparesHold, "more spares are kept than are asked for")
}

// doChore makes a chore's calls, or if they are made, reports on them.
func (w *world) doChore(i int) {
	c := w.chores[i]
	if c.found == nil {
		w.chores[i].found = new(w.attendTo(c.Spare))
		return
	}
	w.chores = slices.Delete(w.chores, i, i+1)
	if why := w.editStock().Report(w.now, c.order, c.Spare, *c.found); why != "" {
		w.note(seen, "spare %s goes: %s", c.Sandbox.Ref.Spare, why)
	}
}

// attendTo is services/worker/internal/keeper/chores.go.
func (w *world) attendTo(spare spares.Spare) (found spares.Finding) {
	ref := spare.Sandbox.Ref
	b, exists := w.spareBoxes[ref.Spare]
	marked := b.rivals || slices.ContainsFunc(slices.Collect(maps.Keys(w.boxes)), func(i uint64) bool { return w.beganAs[i] == ref.Spare })
	switch {
	case w.apiFault == signals.FaultUnavailable:
		return spares.Finding{Failure: "the cluster is down"}
	case w.apiFault != "" || marked && spare.Stage == spares.Making:
		w.strays = w.strays || spare.Stage == spares.Going
		return spares.Finding{Unfit: "the call was refused"}
	case spare.Stage == spares.Going:
		w.deleteSpare(ref.Spare)
		return found
	case marked || !exists && spare.Stage == spares.Ready:
		return spares.Finding{Sandbox: sandbox.Status{Ref: ref, Phase: sandbox.PhaseAbsent}}
	case !exists:
		b.box = box{uid: w.uid("S"), storage: w.uid("V"), generation: 1, warm: true, refused: w.badTemplate, unfit: w.badPool && !spare.OnDemand}
		w.strays = w.strays || !slices.ContainsFunc(w.stock.Spares, func(s spares.Spare) bool { return s.Sandbox.Ref == ref && s.Stage != spares.Going })
		w.note(written, "cluster: spare %s created", ref.Spare)
	}
	if !b.ready && !b.refused && !w.stalled {
		b.pod, b.ready = w.uid("P"), true
	}
	w.spareBoxes[ref.Spare] = b
	if found.Sandbox = b.status(ref); b.unfit {
		found.Unfit = "it is outdated"
	}
	return found
}

// keep lets a keeper do all that is due.
func (w *world) keep() {
	for w.plan(); len(w.chores) > 0; w.plan() {
		w.doChore(0)
	}
}

// reapSpares deletes those that the stock does not name.
func (w *world) reapSpares() {
	for _, id := range slices.Sorted(maps.Keys(w.spareBoxes)) {
		if !w.stock.Names(sandbox.Ref{Tenant: address.Tenant, Namespace: catalog.DefaultNamespace, Spare: id}) {
			w.deleteSpare(id)
		}
	}
}

// checkSpares requires that, left in peace, the cluster comes to have the spares that are ordered
// and no other. Time passes only for the keeper.
func (w *world) checkSpares() {
	order := w.order()
	if order.Count == 0 && len(w.stock.Spares)+len(w.spareBoxes) == 0 {
		return
	}
	calm := w.afterCrash()
	calm.tell, calm.apiFault, calm.stalled, calm.badTemplate = w.tell, "", false, false
	for end := calm.now.Add(3 * time.Minute); calm.now.Before(end); calm.now = calm.stock.WakeAt(order) {
		calm.keep()
		calm.promise(calm.stock.WakeAt(order).After(calm.now), sparesHold, "the keeper never rests")
		if calm.violation != "" {
			break
		}
	}
	if calm.strays {
		calm.reapSpares()
	}
	usable := 0
	for _, spare := range calm.stock.Spares {
		if b, free := calm.unmarked(spare.Sandbox.Ref.Spare); spare.Stage == spares.Ready && free && b.ready && !b.unfit && b.pod == spare.Sandbox.PodUID {
			usable++
		}
	}
	calm.promise(usable == order.Count && len(calm.stock.Spares) == usable, sparesHold, "the stock is not made good")
	maps.DeleteFunc(calm.spareBoxes, func(_ string, b spareBox) bool { return b.rivals })
	calm.promise(len(calm.spareBoxes) == usable, nothingSticks, "a spare has leaked")
	w.violation = calm.violation
}

// doWithSpares is a transcript's command "spares".
func (w *world) doWithSpares(verb string) {
	switch verb {
	case "keep":
		w.keep()
	case "plan-and-die":
		w.plan()
		for _, c := range w.chores {
			w.attendTo(c.Spare)
		}
		w.chores = nil
	case "taken", "taken-and-die":
		w.rivalTakes(verb == "taken")
	case "back-up":
		w.backup = w.stock
	case "restore":
		w.stock, w.given, w.strays = w.backup, nil, true
	case "reap":
		w.reapSpares()
	case "lose-pods", "outdate":
		for id, b := range w.spareBoxes {
			if b.unfit = b.unfit || verb == "outdate"; verb == "lose-pods" {
				b.losePod()
			}
			w.spareBoxes[id] = b
		}
	case "show":
		var named, there []string
		for _, spare := range w.stock.Spares {
			named = append(named, fmt.Sprint(spare.Sandbox.Ref.Spare, " ", spare.Stage))
		}
		for _, id := range slices.Sorted(maps.Keys(w.spareBoxes)) {
			if _, free := w.unmarked(id); free {
				there = append(there, id)
			}
		}
		w.note(seen, "stock: [%s], cluster: [%s]", strings.Join(named, ", "), strings.Join(there, ", "))
	default:
		panic("unknown command spares " + verb)
	}
}

// keeping moves are in every run that has spares. Its session closes often, or it would take few.
var keeping = []move{
	func(w *world, _ int) { w.keep() },
	func(w *world, n int) {
		if w.plan(); len(w.chores) > 0 {
			w.doChore(n % len(w.chores))
		}
	},
	func(w *world, n int) {
		verb := pick(n, "taken", "taken", "taken-and-die", "plan-and-die", "back-up", "back-up", "restore", "lose-pods", "outdate")
		w.note(planned, "spares %s", verb)
		w.doWithSpares(verb)
	},
	func(w *world, n int) {
		w.keep()
		sending(closes)(w, n)
		for i := 0; i < 200 && w.proceed(); i++ {
		}
		sending([]string{`session.open {}`})(w, n)
		goOn(w, n/7%30)
	},
}
