package gateway

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/google/uuid"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

const (
	keyHeader = "Idempotency-Key"
	// untilDone is a wait that ends only with the work.
	untilDone time.Duration = -1
	// placeFormat is how a place is written as the id of a server-sent event.
	placeFormat = "%d-%d-%d"
)

var keyPattern = regexp.MustCompile(`^[ -~]{1,256}$`)

// onlyPrints has the types of work whose streams need look for nothing but output.
var onlyPrints = []string{events.TypeExec, events.TypeCodeRun}

// receipt says which work has been stored.
type receipt struct {
	Session string `json:"session"`
	Source  string `json:"source"`
	ID      string `json:"id"`
}

// wish is how a caller wants to be told of a piece of work.
type wish struct {
	// streams asks for server-sent events, which wait does not bound.
	streams    bool
	from       client.Place
	outputOnly bool

	wait time.Duration
	// enveloped asks for the result's event, and not its data alone.
	enveloped bool
}

func (c *call) readWish(w *wish) error {
	if w.streams = strings.Contains(strings.Join(c.r.Header.Values("Accept"), ","), eventStream); !w.streams {
		return c.wait(&w.wait)
	}
	if id := c.r.Header.Get("Last-Event-ID"); id != "" {
		from := &w.from
		if _, err := fmt.Sscanf(id, placeFormat, &from.Stdout, &from.Stderr, &from.Sequence); err != nil || min(from.Stdout, from.Stderr) < 0 {
			return problem.BadRequest("Last-Event-ID must be the id of an event in this stream, not %.40q", id)
		}
	}
	return nil
}

func (g *gateway) exec(c *call) error { return g.request(c, events.TypeExec) }

func (g *gateway) anyRequest(c *call) error {
	return g.request(c, events.TypePrefix+c.r.PathValue("type"))
}

// request sends the body as the data of an event. What the session is bound to reject is refused here.
func (g *gateway) request(c *call, eventType string) error {
	w := wish{wait: untilDone}
	id, err := c.workID()
	if err := errors.Join(err, c.readWish(&w)); err != nil {
		return err
	}
	e := event.New()
	if e.DataEncoded, err = c.readAll(c.client.MaxEventSize()); err != nil {
		return err
	}
	if len(e.DataEncoded) > 0 && !json.Valid(e.DataEncoded) {
		return problem.New(http.StatusBadRequest, events.ReasonInvalidEvent, `the body must be the event's data as JSON, such as {"command": "echo hi"}`)
	}
	e.SetID(id)
	e.SetSource(eventSource)
	e.SetType(eventType)
	e.SetDataContentType(event.ApplicationJSON)
	if profile := c.query.Get("profile"); profile != "" {
		e.SetExtension("profile", profile)
	}
	in := events.Parse(e)
	switch refusal := in.Refusal; {
	case refusal != nil && !slices.Contains(events.Types(), eventType):
		return problem.New(http.StatusNotFound, "no_route", "%v", refusal)
	case refusal != nil:
		return cmp.Or(c.grant.Scopes.Permit(in), error(refusal))
	}
	if e, err = asStored(e); err != nil {
		return err
	}
	return g.start(c, e, w)
}

// checkKey refuses an empty key too, which is a mistake after which a retry would run the work again,
// and the two that a receipt's URL could not hold.
func (c *call) checkKey() error {
	if keys := c.r.Header.Values(keyHeader); keys != nil && (len(keys) > 1 || !keyPattern.MatchString(keys[0]) || keys[0] == "." || keys[0] == "..") {
		return problem.BadRequest("give one Idempotency-Key, of 1 to 256 printable ASCII characters, other than . or ..")
	}
	return nil
}

// workID returns the id of the event that a call sends, and tells it to the caller.
func (c *call) workID() (string, error) {
	if err := c.checkKey(); err != nil {
		return "", err
	}
	id := cmp.Or(c.r.Header.Get(keyHeader), uuid.NewString())
	c.w.Header().Set("Lullwake-Id", id)
	return id, nil
}

// start stores an event, and reports on its work.
func (g *gateway) start(c *call, e event.Event, w wish) error {
	if err := c.checkObject(e); err != nil {
		return err
	}
	if w.streams || w.wait != 0 {
		if err := g.holdStream(c); err != nil {
			return err
		}
	}
	work, err := c.session.Send(c.within(backendTimeout), e)
	if err != nil {
		return err
	}
	defer work.Close()
	w.outputOnly = slices.Contains(onlyPrints, e.Type())
	return g.report(c, work, w)
}

func (g *gateway) followWork(c *call) error {
	w := wish{wait: untilDone}
	if err := errors.Join(c.readWish(&w), c.flag("outputOnly", &w.outputOnly)); err != nil {
		return err
	}
	work, err := c.session.AttachTo(cmp.Or(c.query.Get("source"), eventSource), c.r.PathValue("id"), c.query.Get("attempt"))
	if err != nil {
		return problem.BadRequest("%v", err)
	}
	// Whoever has a receipt knows that it was sent. If there is no telling, the reading says why.
	if work.Attempt() == "" {
		if err := work.CheckSent(c.within(healthTimeout)); errors.Is(err, client.ErrNoWork) {
			return cmp.Or(g.mustExist(c), error(problem.New(http.StatusNotFound, "not_found", "%v", err)))
		}
	}
	if !w.streams && w.wait == 0 {
		if result, err := work.Peek(c.within(backendTimeout), client.Output{}); exceptExpiry(err) != nil {
			return err
		} else if result != nil {
			return c.replyResult(*result, w)
		}
	}
	return g.report(c, work, w)
}

// report answers with a stream, the result, or else a receipt.
func (g *gateway) report(c *call, work *client.Work, w wish) error {
	g.endOnStopping(c)
	switch {
	case w.streams:
		return endOfLive(c, c.stream("", func(out *eventWriter) error {
			return work.Relay(c.r.Context(), client.Relay{From: w.from, OutputOnly: w.outputOnly, Send: func(encoded []byte, after client.Place) error {
				return out.send(fmt.Sprintf(placeFormat, after.Stdout, after.Stderr, after.Sequence), encoded)
			}})
		}))
	case w.wait == untilDone:
		result, err := work.Wait(c.r.Context())
		if exceptExpiry(err) != nil {
			return err
		}
		return c.replyResult(result, w)
	case w.wait > 0:
		// However the wait fails, the event is stored, and the client must be told that.
		if result, err := work.Wait(c.within(w.wait)); exceptExpiry(err) == nil {
			return c.replyResult(result, w)
		}
	}
	session, query := c.session.Address().Session, url.Values{"source": {work.Source()}, "attempt": {work.Attempt()}}
	if w.outputOnly {
		query.Set("outputOnly", "true")
	}
	path := "/v1/sessions/" + session + "/work/" + url.PathEscape(work.ID()) + "?" + query.Encode()
	return c.reply(http.StatusAccepted, struct {
		receipt
		URL string `json:"url"`
	}{receipt{session, work.Source(), work.ID()}, path})
}

// exceptExpiry drops the error that comes with a valid result, whose resultsObject then shows what is gone.
func exceptExpiry(err error) error {
	if errors.Is(err, client.ErrOutputExpired) {
		return nil
	}
	return err
}

func (c *call) replyResult(result client.Result, w wish) error {
	if !w.enveloped {
		return c.reply(http.StatusOK, json.RawMessage(result.Event.Data()))
	}
	body, err := events.Encode(result.Event)
	if err != nil {
		return err
	}
	return c.write(http.StatusOK, events.ContentType, append(body, '\n'))
}
