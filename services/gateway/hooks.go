package gateway

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/auth"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
	"github.com/lullwake/lullwake/services/gateway/internal/webhook"
)

const (
	maxHookBody   = 25 << 20
	largeHookBody = 256 << 10
	// These keep an answer within the 10 seconds that GitHub waits. A turn that is taken may run for
	// long, so the wait for a rejection is brief unless one is likely.
	statusTimeout                        = time.Second
	verdictTimeout, likelyVerdictTimeout = time.Second, 3 * time.Second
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
	c.via, c.name = events.ViaWebhook, "hook:"+hook.Name
	if err := g.enter(c, auth.Grant{Tenant: hook.Tenant, Scopes: events.AllScopes}, g.gate.calls); err != nil {
		return err
	}
	rule, why := delivery.Match()
	if rule.Action == catalog.ActionIgnore {
		return c.reply(http.StatusOK, hookAnswer{Action: catalog.ActionIgnore, Detail: why})
	}
	name, err := delivery.Session(rule.Session)
	if err != nil {
		return err
	}
	if err := c.reach(name); err != nil {
		return err
	}
	if rule.Action == catalog.ActionClose && g.mustExist(c) != nil {
		return c.reply(http.StatusOK, hookAnswer{Action: catalog.ActionIgnore, Detail: "there is no session " + name + " to close"})
	}
	e, err := g.hookEvent(c, delivery, rule)
	if err != nil {
		return err
	}
	work, err := c.session.Send(c.within(backendTimeout), e)
	if err != nil {
		return err
	}
	defer work.Close()
	if rule.Action == catalog.ActionTurn {
		if err := g.checkTaken(c, work); err != nil {
			return err
		}
	}
	return c.reply(http.StatusAccepted, hookAnswer{Action: rule.Action, receipt: &receipt{name, e.Source(), e.ID()}})
}

// checkTaken refuses a turn that its session does not take. The turn is stored first, since an
// outage of the other services must cost no delivery, and since it may be a duplicate or follow an open.
func (g *gateway) checkTaken(c *call, work *client.Work) error {
	shut, timeout := g.isShut(c), verdictTimeout
	if shut {
		timeout = likelyVerdictTimeout
	}
	result, err := work.Wait(c.within(timeout))
	switch {
	case err != nil && shut && g.isShut(c):
		return resultProblem(events.Result{Reason: events.ReasonSessionClosed, Message: "the session is closed, or about to be"})
	case err != nil || result.Outcome != events.OutcomeRejected:
		return nil
	}
	switch result.Reason {
	case events.ReasonSessionClosed, events.ReasonTooLarge, events.ReasonQuota, events.ReasonStartFailed:
		return result.Err()
	}
	return problem.New(http.StatusUnprocessableEntity, result.Reason, "%s", result.Message)
}

// isShut reports whether the session is known to be closed or closing, and not to reopen for work.
func (g *gateway) isShut(c *call) bool {
	status, err := c.session.Status(c.within(statusTimeout))
	if err != nil {
		return false
	}
	profile, _ := g.Catalog.Resolve(c.grant.Tenant, status.Profile) // One that is gone reopens nothing.
	closeWaits := status.WaitingFor != nil && status.WaitingFor.Type == events.TypeSessionClose
	return !profile.Reopen && (status.State.Ends() || closeWaits)
}

// receive reads a delivery and checks its signature.
func (g *gateway) receive(c *call, hook catalog.Hook) (*webhook.Delivery, error) {
	// By route too: one sender's address carries the deliveries of many, and one may be set up wrongly.
	sender := hook.Name + " " + g.clientAddress(c.r)
	secrets, err := webhook.Secrets(c.r.Context(), hook, g.Catalog.Path)
	if err != nil {
		return nil, err
	}
	body, err := g.readHookBody(c, sender)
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
func (g *gateway) readHookBody(c *call, sender string) ([]byte, error) {
	body, err := c.body(maxHookBody)
	if err != nil {
		return nil, err
	}
	// A body is held before its signature can be checked, and once more as it is gathered.
	reader := readerFunc(func(p []byte) (int, error) {
		n, err := body.Read(p)
		c.guest().Grow(2 * n)
		return n, err
	})
	head, err := io.ReadAll(io.LimitReader(reader, largeHookBody))
	if err != nil || len(head) < largeHookBody {
		return head, err
	}
	if g.gate.failures.Spent(sender) {
		return nil, errTooManyFailures
	}
	return io.ReadAll(io.MultiReader(bytes.NewReader(head), reader))
}

func (g *gateway) hookEvent(c *call, delivery *webhook.Delivery, rule catalog.Rule) (event.Event, error) {
	if rule.Action == catalog.ActionClose {
		return delivery.Event(&events.SessionClose{})
	}
	profile, err := g.Catalog.Resolve(c.grant.Tenant, rule.Profile)
	if err != nil {
		return event.Event{}, err
	}
	return delivery.Turn(rule.Profile, min(profile.MaxEventSize, c.client.MaxEventSize()))
}
