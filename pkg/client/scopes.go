package client

import (
	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/lullwake/lullwake/pkg/events"
)

// Limited returns a handle for a program that acts for someone who has only these scopes, in place
// of any that s has. Its events, ports and terminals fail with [*events.ScopeError] unless the scopes
// allow them, and its answers leave out what the scopes do not see. Whether that someone may have
// the session's status or snapshots is for the program to judge.
func (s *Session) Limited(scopes events.Scopes) *Session {
	limited := *s
	limited.lacks = events.AllScopes &^ scopes
	return &limited
}

func (s *Session) scopes() events.Scopes { return events.AllScopes &^ s.lacks }

// limit marks a cancel with the handle's scopes, since only the session knows what work it names.
func (s *Session) limit(e event.Event) event.Event {
	if s.lacks != 0 && e.Context != nil && e.Type() == events.TypeCancel {
		e.Context = e.Context.Clone()
		e.SetExtension(events.AttrScopes, s.scopes().String())
	}
	return e
}
