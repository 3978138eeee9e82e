package gateway

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/auth"
	"github.com/lullwake/lullwake/services/gateway/internal/ports"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

// auditSearchTime is how long a request goes on looking for entries.
const auditSearchTime = 5 * time.Second

// refusals are the statuses with which the gateway turns away a caller whom it knows.
var refusals = []int{http.StatusBadRequest, http.StatusForbidden, http.StatusRequestEntityTooLarge, http.StatusTooManyRequests}

// identify says who is calling.
func (g *gateway) identify(c *call, grant auth.Grant) {
	c.grant, c.refused = grant, func(err error) { g.refused(c, c.r.PathValue("session"), err) }
	c.actor = events.Actor{
		Via: cmp.Or(c.via, events.ViaHTTP), Name: cmp.Or(c.name, g.authority.NameOf(grant)), Credential: c.credential,
		Address: g.clientHost(c.r), Claimed: c.r.Header.Get(events.ClientHeader),
	}
	c.r = c.r.WithContext(ports.WithActor(c.r.Context(), c.actor))
}

// entry adds to an entry what the call knows.
func (c *call) entry(entry events.AuditEntry) events.AuditEntry {
	entry.Time, entry.Actor, entry.Outcome = time.Now(), c.actor, cmp.Or(entry.Outcome, events.OutcomeOK)
	if entry.EndedAt, entry.Session = entry.Time, c.grant.Session; c.session != nil {
		entry.Session = c.session.Address().Session
	}
	return entry
}

// record stores in the audit record what only the gateway knows. What fails to be recorded must not be done.
func (g *gateway) record(c *call, entry events.AuditEntry) error {
	return unrecorded(g.store.Audit(c.within(backendTimeout), c.grant.Tenant, rand.Text(), c.entry(entry)))
}

func unrecorded(err error) error {
	if err != nil {
		return fmt.Errorf("%w: %w", client.ErrUnavailable, err)
	}
	return nil
}

// refused records an error if it is the gateway's own refusal. A session records its own.
func (g *gateway) refused(c *call, session string, err error) {
	p, known := errors.AsType[*problem.Problem](c.explain(err))
	if _, judged := errors.AsType[*client.ResultError](err); judged || !known || c.grant.Tenant == "" || !slices.Contains(refusals, p.Status) {
		return
	}
	// Not the path, which can hold a credential.
	entry := c.entry(events.AuditEntry{Action: events.ActionRequest, ID: c.r.Pattern, Outcome: events.OutcomeRejected, Reason: p.Code})
	// Whoever is over a limit, or has no business with a session, must not cause a write for each name that they try.
	switch {
	case p.Status == http.StatusTooManyRequests || (events.Address{Tenant: c.grant.Tenant, Session: session}).Validate() != nil:
	case c.grant.Reaches(session):
		entry.Session = session
	default:
		entry.Text = "it was for the session " + session
	}
	// Other refusals may quote the body.
	if lack, ok := errors.AsType[*events.ScopeError](err); ok && entry.Session != "" {
		entry.Text = lack.Error()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(c.r.Context()), statusTimeout)
	defer cancel()
	if err := g.store.AuditRefusal(ctx, c.grant.Tenant, c.grant.Session, entry); err != nil {
		zerolog.Ctx(ctx).Warn().Err(err).Func(c.describe).Str("actor", c.actor.Name).Str("code", p.Code).Msg("cannot record a refusal")
	}
}

func (g *gateway) listAudit(c *call) error {
	size := defaultPageSize
	filter, err := c.auditFilter()
	if err := errors.Join(err, c.number("limit", &size, api.MaxAuditPage)); err != nil {
		return err
	}
	if name := cmp.Or(filter.Session, c.grant.Session); name != "" {
		if filter.Session, err = name, c.reach(name); err != nil {
			return err
		}
	}
	page, err := searchAudit(c.within(listTimeout), c.client.AuditPage, filter, size, time.Now().Add(auditSearchTime))
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, page)
}

type auditPager func(ctx context.Context, filter events.AuditFilter, limit int) (entries []events.AuditEntry, next string, err error)

// searchAudit fills a page, or at the deadline says how far it got. A filter that picks little of a
// long record would otherwise time out at each try.
func searchAudit(ctx context.Context, read auditPager, filter events.AuditFilter, size int, deadline time.Time) (api.AuditPage, error) {
	page := api.AuditPage{Entries: []events.AuditEntry{}}
	for {
		entries, next, err := read(ctx, filter, size-len(page.Entries))
		page.Entries, page.Next, filter.After = append(page.Entries, entries...), next, next
		if err != nil || next == "" || len(page.Entries) >= size || time.Now().After(deadline) {
			return page, err
		}
	}
}

func (c *call) auditFilter() (filter events.AuditFilter, err error) {
	get := c.query.Get
	filter = events.AuditFilter{
		Session: get("session"), Action: get("action"), Actor: get("actor"), Via: events.Via(get("via")),
		Outcome: events.Outcome(get("outcome")), ID: get("id"), After: get("after"), OldestFirst: get("order") == "oldest",
	}
	if err := cmp.Or(c.instant("since", &filter.Since), c.instant("until", &filter.Until)); err != nil {
		return filter, err
	}
	if order := get("order"); !slices.Contains([]string{"", "newest", "oldest"}, order) {
		return filter, problem.BadRequest("order must be newest or oldest, not %.40q", order)
	}
	if err := filter.Check(); err != nil {
		return filter, problem.BadRequest("%v", err)
	}
	return filter, nil
}
