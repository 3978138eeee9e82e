package gateway

import (
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

// anyScope is what a route needs if its events or tools decide, or if it gives a token nothing new.
const anyScope = events.AllScopes

// sessionNamed returns a handle that does no more than the call's grant allows, in a session that the grant reaches.
func (c *call) sessionNamed(name string) *client.Session {
	session := c.client.Session(name).Limited(c.grant.Scopes)
	if c.grant.Session != "" {
		return session.Confined()
	}
	return session
}
