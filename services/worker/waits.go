package worker

import (
	"slices"

	"go.temporal.io/sdk/workflow"
)

// waits are what a workflow still waits for. A selector never lets go of a future that it has
// handled, so one that lasted the run would keep the result of every task.
type waits struct {
	// cases keep the order in which they were added, which decides between those that are ready at once.
	cases []*wait
}

type wait struct{ addTo func(workflow.Selector) }

func (w *waits) always(channel workflow.ReceiveChannel, handle func(workflow.ReceiveChannel, bool)) {
	w.cases = append(w.cases, &wait{func(s workflow.Selector) { s.AddReceive(channel, handle) }})
}

func (w *waits) once(future workflow.Future, handle func(workflow.Future)) {
	own := new(wait)
	own.addTo = func(s workflow.Selector) {
		s.AddFuture(future, func(workflow.Future) {
			w.cases = slices.DeleteFunc(w.cases, func(other *wait) bool { return other == own })
			handle(future)
		})
	}
	w.cases = append(w.cases, own)
}

// selector covers the waits that there are now.
func (w *waits) selector(ctx workflow.Context) workflow.Selector {
	s := workflow.NewSelector(ctx)
	for _, c := range w.cases {
		c.addTo(s)
	}
	return s
}
