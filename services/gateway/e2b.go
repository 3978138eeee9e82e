package gateway

import (
	"cmp"
	"context"
	"iter"
	"net/http"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/auth"
	"github.com/lullwake/lullwake/services/gateway/internal/e2b"
	"github.com/lullwake/lullwake/services/gateway/internal/e2b/envd"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

// noDomain keeps an SDK from falling back on E2B's own domain, and sending a sandbox's traffic there.
const noDomain = "no-ports-origin.invalid"

// e2bAPI is the gateway's part in E2B's API, whose paths are none of its own.
type e2bAPI struct {
	plane   e2b.Plane
	mux     *http.ServeMux
	envd    *envd.Server
	signers *e2b.Signers
}

func (g *gateway) newE2B() *e2bAPI {
	a := &e2bAPI{
		plane:   e2b.Plane{Catalog: g.Catalog, Domain: cmp.Or(g.Ports.host, noDomain), Local: g.Local, Secret: g.Secrets[0]},
		mux:     http.NewServeMux(),
		envd:    envd.New(envd.Config{Store: g.store, Catalog: g.Catalog, Local: g.Local, ClientOf: g.clients.of}),
		signers: e2b.NewSigners(g.store.Signers(), g.authority, g.statusOf),
	}
	for _, route := range e2b.Routes() {
		a.mux.HandleFunc(route.Pattern, func(w http.ResponseWriter, r *http.Request) {
			answer(w, r, func(c *call) error { return g.servePlane(c, route) })
		})
	}
	for _, path := range sandboxPaths {
		a.mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			answer(w, r, g.serveByHeaders)
		})
	}
	return a
}

// statusOf is for a request that has yet to show whose it is.
func (g *gateway) statusOf(ctx context.Context, address events.Address) (events.Status, error) {
	if !g.Catalog.HasTenant(address.Tenant) {
		return events.Status{}, client.ErrNotFound
	}
	tenant, err := g.clients.of(address.Tenant)
	if err != nil {
		return events.Status{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, backendTimeout)
	defer cancel()
	return tenant.Session(address.Session).Status(ctx)
}

// serveE2B answers a request to the gateway's own origin, if it is one of E2B's.
func (g *gateway) serveE2B(w http.ResponseWriter, r *http.Request) (answered bool) {
	if r.Header.Get(sandboxHeader) != "" {
		answer(w, r, g.serveByHeaders)
		return true
	}
	if _, pattern := g.e2b.mux.Handler(r); pattern == "" || uncleanPath.MatchString(r.URL.EscapedPath()) {
		return false
	}
	g.e2b.mux.ServeHTTP(w, r)
	return true
}

func (g *gateway) servePlane(c *call, route e2b.Route) error {
	c.writeError = func(w http.ResponseWriter, err error) { e2b.WriteError(w, problem.Of(err)) }
	c.w.Header().Set("Cache-Control", "no-store")
	token := e2b.TokenIn(g.authority, cmp.Or(c.r.Header.Get(e2b.KeyHeader), bearerToken(c.r, false)))
	if token == "" {
		return problem.New(http.StatusUnauthorized, "unauthorized", "send a token of Lullwake's in the header X-API-Key")
	}
	grant, err := g.judge(c.r, token, func() (auth.Grant, error) { return g.authority.Verify(c.r.Context(), token) })
	if err != nil {
		return err
	}
	c.via, c.credential = events.ViaE2B, auth.CredentialID(token)
	if err := g.admit(c, grant, g.gate.calls); err != nil {
		return err
	}
	if err := grant.Scopes.NeedAny(route.Pattern, route.Needs); err != nil {
		return err
	}
	// It is for the log and the audit record.
	if name := c.r.PathValue("sandbox"); (events.Address{Tenant: grant.Tenant, Session: name}).Validate() == nil && grant.Reaches(name) {
		c.session = c.sessionNamed(name)
	}
	if route.Refusal == "" {
		if err := cmp.Or(c.readQuery(route.Query), c.checkKey()); err != nil {
			return err
		}
	}
	if route.Waits {
		if err := g.holdStream(c); err != nil {
			return err
		}
	}
	return route.Answer(&e2b.Call{Plane: g.e2b.plane, Caller: keyHolder{g, c}, W: c.w, R: c.r, Query: c.query})
}

// keyHolder is a call, as the control plane sees it.
type keyHolder struct {
	g *gateway
	c *call
}

func (k keyHolder) Tenant() string                     { return k.c.grant.Tenant }
func (k keyHolder) Scopes() events.Scopes              { return k.c.grant.Scopes }
func (k keyHolder) Snapshots() client.Snapshots        { return k.c.snapshots() }
func (k keyHolder) Explain(err error) *problem.Problem { return problem.Of(k.c.explain(err)) }
func (k keyHolder) Body(most int64) ([]byte, error)    { return k.c.readAll(most) }
func (k keyHolder) Reply(status int, body any) error   { return k.c.reply(status, body) }

func (k keyHolder) Session(name string) (*client.Session, error) {
	if !k.c.grant.Reaches(name) {
		return nil, problem.Forbidden("the token is for the session %s only", k.c.grant.Session)
	}
	return k.c.sessionNamed(name), nil
}

func (k keyHolder) Sessions(ctx context.Context, filter client.Filter) iter.Seq2[events.Status, error] {
	return k.c.sessions(ctx, filter)
}

func (k keyHolder) Enrol(ctx context.Context, session string) (e2b.Pass, error) {
	ctx, cancel := context.WithTimeout(ctx, backendTimeout)
	defer cancel()
	grant := k.c.grant.ForLife(session)
	pass, err := k.g.e2b.signers.Enrol(ctx, grant)
	if err != nil {
		return pass, err
	}
	// Each connect gives out the same tokens again.
	entry := k.c.entry(events.AuditEntry{Action: events.ActionTokenCreate, ID: pass.ID(), Text: grant.Scopes.String() + " until the session closes"})
	entry.Session = session
	return pass, unrecorded(k.g.store.AuditOnce(ctx, grant.Tenant, entry))
}

func (k keyHolder) RecordToken(token string) error {
	terms := k.c.grant.Scopes.String() + " for as long as the session"
	return k.g.record(k.c, events.AuditEntry{Action: events.ActionTokenCreate, ID: auth.CredentialID(token), Text: terms})
}
