package session_test

import (
	"github.com/lullwake/lullwake/internal/session/inbox"
	"github.com/lullwake/lullwake/pkg/events"
)

func (a *attempt) resize(e *inbox.Resize) {
	if a.nodeFull {
		e.Refusal = &events.Refusal{Reason: events.ReasonNoRoom, Message: "the node is full"}
		return
	}
	e.Granted = true
	a.note(seen, "resized to cpu %q, memory %q", e.Resources.CPU, e.Resources.Memory)
}
