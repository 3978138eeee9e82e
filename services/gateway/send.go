package gateway

import (
	"net/http"
	"strings"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

// send refuses only a faulty envelope. The session judges the type and data, as it does over NATS.
func (g *gateway) send(c *call) error {
	w := wish{enveloped: true}
	if err := c.readWish(&w); err != nil {
		return err
	}
	e, err := c.readEvent()
	if err != nil {
		return err
	}
	return g.start(c, e, w)
}

func (c *call) readEvent() (event.Event, error) {
	if strings.HasPrefix(strings.ToLower(c.r.Header.Get("Content-Type")), "application/cloudevents-batch") {
		return event.Event{}, problem.New(http.StatusUnsupportedMediaType, "unsupported", "send one event to a request, not a batch")
	}
	body, err := c.readAll(c.client.MaxEventSize())
	if err != nil {
		return event.Event{}, err
	}
	e, err := events.Decode(c.r.Header, body)
	if err != nil {
		return e, problem.New(http.StatusBadRequest, events.ReasonInvalidEvent, "%v", err)
	}
	return asStored(e)
}

// asStored returns an event as its session will read it, which is in structured form.
func asStored(e event.Event) (event.Event, error) {
	body, err := events.Encode(e)
	if err == nil {
		e, err = events.Decode(nil, body)
	}
	if err != nil {
		return e, problem.New(http.StatusBadRequest, events.ReasonInvalidEvent, "%v", err)
	}
	return e, nil
}

// checkObject guards the object store, which the whole tenant shares. Writing an object to a file
// or a command is a way to read it, and it may hold any session's file or results.
func (c *call) checkObject(e event.Event) error {
	if c.grant.Session == "" && c.grant.Scopes == events.AllScopes {
		return nil
	}
	switch object := events.ObjectOf(events.Parse(e).Request); {
	case object == nil:
		return nil
	case c.grant.Session != "" && !strings.HasPrefix(object.Name, c.grant.Session+"/"):
		return problem.Forbidden("the token may name only objects that its own session has made; PUT the file instead")
	}
	return c.grant.Scopes.Need("naming an object", events.ScopeRead|events.ScopeFiles)
}
