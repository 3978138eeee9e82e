package gateway

import (
	"net/http"
	"strings"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

// receipt says which work has been stored.
type receipt struct {
	Session string `json:"session"`
	Source  string `json:"source"`
	ID      string `json:"id"`
}

// send refuses only a faulty envelope. The session judges the type and data, as it does over NATS.
func (g *gateway) send(c *call) error {
	var wait time.Duration
	if err := c.wait(&wait); err != nil {
		return err
	}
	e, err := c.readEvent()
	if err != nil {
		return err
	}
	if err := c.checkObject(e); err != nil {
		return err
	}
	if wait > 0 {
		if err := g.holdStream(c); err != nil {
			return err
		}
	}
	work, err := c.session.Send(c.within(backendTimeout), e)
	if err != nil {
		return err
	}
	defer work.Close()
	if wait > 0 {
		g.endOnStopping(c)
		// However the wait fails, the event is stored, and the client must be told that.
		if result, err := work.Wait(c.within(wait)); err == nil {
			body, err := events.Encode(result.Event)
			if err != nil {
				return err
			}
			return c.write(http.StatusOK, events.ContentType, append(body, '\n'))
		}
	}
	return c.reply(http.StatusAccepted, receipt{c.session.Address().Session, work.Source(), work.ID()})
}

// readEvent returns the event as its session will read it, which is in structured form.
func (c *call) readEvent() (event.Event, error) {
	if strings.HasPrefix(strings.ToLower(c.r.Header.Get("Content-Type")), "application/cloudevents-batch") {
		return event.Event{}, problem.New(http.StatusUnsupportedMediaType, "unsupported", "send one event to a request, not a batch")
	}
	body, err := c.readAll(c.client.MaxEventSize())
	if err != nil {
		return event.Event{}, err
	}
	e, err := events.Decode(c.r.Header, body)
	if err == nil {
		body, err = events.Encode(e)
	}
	if err == nil {
		e, err = events.Decode(nil, body)
	}
	if err != nil {
		return e, problem.New(http.StatusBadRequest, events.ReasonInvalidEvent, "%v", err)
	}
	return e, nil
}

// checkObject keeps a narrowed token to its session's part of the object store, which the whole
// tenant shares. Writing another session's object to a file would be a way to read it.
func (c *call) checkObject(e event.Event) error {
	if c.grant.Session == "" {
		return nil
	}
	if object := events.ObjectOf(events.Parse(e).Request); object != nil && !strings.HasPrefix(object.Name, c.grant.Session+"/") {
		return problem.Forbidden("the token may name only objects that its own session has made; PUT the file instead")
	}
	return nil
}
