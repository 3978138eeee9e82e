package client

import (
	"context"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/lullwake/lullwake/pkg/events"
)

// Impatient returns a handle for a caller that takes the end of a context for a failure, and may try
// again. Its events expire at the context's deadline unless they have started, and [Session.Do]
// cancels work whose result it stops waiting for.
func (s *Session) Impatient() *Session {
	impatient := *s
	impatient.impatient = true
	return &impatient
}

// Passive returns a handle whose events have [events.AttrPassive], and so wake and resume nothing.
func (s *Session) Passive() *Session {
	passive := *s
	passive.passive = true
	return &passive
}

// givesUpOn leaves out what does no harm by coming late.
func (s *Session) givesUpOn(eventType string) bool {
	return s.impatient && eventType != events.TypeCancel && eventType != events.TypeProcessList
}

func (s *Session) qualify(ctx context.Context, e event.Event) event.Event {
	if deadline, ok := ctx.Deadline(); ok && e.Context != nil && s.givesUpOn(e.Type()) {
		e.Context = e.Context.Clone()
		e.SetExtension("expirytime", deadline.UTC().Format(time.RFC3339Nano))
	}
	if s.passive && e.Context != nil {
		e.Context = e.Context.Clone()
		e.SetExtension(events.AttrPassive, "true")
	}
	return e
}
