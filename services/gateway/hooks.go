package gateway

import (
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/lullwake/lullwake/internal/config"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/auth"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
	"github.com/lullwake/lullwake/services/gateway/internal/webhook"
)

// A body is held before its signature can be checked, so only a few large ones are taken at once.
const (
	maxHookBody   = 25 << 20
	largeHookBody = 256 << 10
	maxLargeHooks = 4
)

// hookAnswer shows in the sender's log of deliveries.
type hookAnswer struct {
	Action string `json:"action"`
	// Detail says why a delivery is ignored.
	Detail string `json:"detail,omitempty"`
	*receipt
}

func (g *gateway) hook(c *call) error {
	hook, ok := g.Catalog.Hook(c.r.PathValue("route"))
	if !ok {
		return problem.New(http.StatusNotFound, "no_route", "there is no hook %.128q", c.r.PathValue("route"))
	}
	delivery, err := g.receive(c, hook)
	if err != nil {
		return err
	}
	if err := g.enter(c, auth.Grant{Tenant: hook.Tenant}); err != nil {
		return err
	}
	rule, why := delivery.Match()
	if rule.Action == config.ActionIgnore {
		return c.reply(http.StatusOK, hookAnswer{Action: config.ActionIgnore, Detail: why})
	}
	name, err := delivery.Session(rule.Session)
	if err != nil {
		return err
	}
	if err := c.reach(name); err != nil {
		return err
	}
	if rule.Action == config.ActionClose && g.mustExist(c) != nil {
		return c.reply(http.StatusOK, hookAnswer{Action: config.ActionIgnore, Detail: "there is no session " + name + " to close"})
	}
	e, err := g.hookEvent(c, delivery, rule)
	if err != nil {
		return err
	}
	work, err := c.session.Send(c.briefly(), e)
	if err != nil {
		return err
	}
	work.Close()
	return c.reply(http.StatusAccepted, hookAnswer{Action: rule.Action, receipt: &receipt{name, e.Source(), e.ID()}})
}

// receive reads a delivery and checks its signature.
func (g *gateway) receive(c *call, hook config.Hook) (*webhook.Delivery, error) {
	// By route too: one sender's address carries the deliveries of many, and one may be set up wrongly.
	sender := hook.Name + " " + g.clientAddress(c.r)
	secrets, err := webhook.Secrets(c.r.Context(), hook, g.Catalog.Path)
	if err != nil {
		return nil, err
	}
	body, err := g.readHookBody(c, hook, sender)
	if err != nil {
		return nil, err
	}
	delivery, err := webhook.Open(hook, secrets, c.r.Header, body, time.Now())
	if p, ok := errors.AsType[*problem.Problem](err); ok && p.Status == http.StatusUnauthorized && !g.gate.failures.Take(sender) {
		return nil, errTooManyFailures
	}
	return delivery, err
}

// readHookBody takes a small body even from an address that keeps failing. Behind a proxy that
// may be everyone's, and GitHub does not send a refused delivery again.
func (g *gateway) readHookBody(c *call, hook config.Hook, sender string) ([]byte, error) {
	reader, err := c.body(maxHookBody)
	if err != nil {
		return nil, err
	}
	head, err := io.ReadAll(io.LimitReader(reader, largeHookBody))
	if err != nil || len(head) < largeHookBody {
		return head, err
	}
	if g.gate.failures.Spent(sender) {
		return nil, errTooManyFailures
	}
	if !g.largeHooks.Hold(hook.Name) {
		return nil, problem.New(http.StatusTooManyRequests, "too_many_streams", "the hook is taking %d large deliveries already", maxLargeHooks)
	}
	c.cleanups = append(c.cleanups, func() { g.largeHooks.Release(hook.Name) })
	rest, err := io.ReadAll(reader)
	return append(head, rest...), err
}

func (g *gateway) hookEvent(c *call, delivery *webhook.Delivery, rule config.Rule) (event.Event, error) {
	if rule.Action == config.ActionClose {
		return delivery.Event(&events.SessionClose{})
	}
	profile, err := g.Catalog.Resolve(c.grant.Tenant, rule.Profile)
	if err != nil {
		return event.Event{}, err
	}
	return delivery.Turn(rule.Profile, min(profile.MaxEventSize, c.client.MaxEventSize()))
}
