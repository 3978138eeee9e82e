package e2b

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

const (
	// maxBody has room for a session's env and annotations, escaped.
	maxBody = 512 << 10
	// askTimeout bounds a request that waits for no sandbox.
	askTimeout = 8 * time.Second
)

// Plane is what the routes know of the gateway.
type Plane struct {
	Catalog *catalog.Catalog
	// Domain is what follows PORT-ID. in the host of a sandbox's port.
	Domain string
	// Local says that sandboxes are local processes, which no profile keeps off the network.
	Local bool
	// Secret is the same for every replica.
	Secret string
}

// Caller is whoever has sent a request with a good API key.
type Caller interface {
	Tenant() string
	Scopes() events.Scopes
	// Session returns a handle that does no more than the key allows, if the key reaches that session.
	Session(name string) (*client.Session, error)
	// Sessions and Snapshots are those that the key reaches.
	Sessions(context.Context, client.Filter) iter.Seq2[events.Status, error]
	Snapshots() client.Snapshots
	// Enrol makes the key's grant for a session, of which its tokens are then made. It may come before the session does.
	Enrol(ctx context.Context, session string) (Pass, error)
	// RecordToken notes in the audit record that the key has been given a token for the sandbox in the path.
	RecordToken(token string) error
	// Explain gives an error of the client its status.
	Explain(error) *problem.Problem

	Body(most int64) ([]byte, error)
	Reply(status int, body any) error
}

// Call is a request to the control plane.
type Call struct {
	Plane
	Caller
	W     http.ResponseWriter
	R     *http.Request
	Query url.Values
}

// Route is one line of the control plane's table.
type Route struct {
	// Pattern is in the form of [http.ServeMux].
	Pattern string
	// Needs has the scopes of which the key must have one.
	Needs events.Scopes
	// Query lists the parameters that it takes.
	Query []string
	Serve func(*Call) error
	// Waits says that it may wait for a sandbox.
	Waits bool
	// Refusal, if set, is all that it answers.
	Refusal string
}

// Routes returns the control plane's.
func Routes() []Route {
	const box, read, manage = "/sandboxes/{sandbox}", events.ScopeRead, events.ScopeManage
	const (
		builds  = "template builds are not supported: build an image, put it in a SandboxTemplate, and name a profile after it, or use a snapshot as the template"
		volumes = "volumes are not supported: a sandbox's workspace lasts while it is paused, and a snapshot copies it to others"
		secrets = "secrets are not supported: a credential route in the profile's egress adds a secret that the sandbox never sees"
		logs    = "sandbox logs are not supported: GET /v1/sessions/ID/events has all that the sandbox has done"
		teams   = "teams are not supported: a key belongs to a tenant, and GET /v1/usage has its figures"
	)
	routes := []Route{
		{Pattern: "POST /sandboxes", Needs: manage, Serve: (*Call).create, Waits: true},
		{Pattern: "POST /v2/sandboxes", Needs: manage, Serve: (*Call).create, Waits: true},
		{Pattern: "GET /sandboxes", Needs: read, Serve: (*Call).listRunning, Query: []string{"metadata"}},
		{Pattern: "GET /v2/sandboxes", Needs: read, Serve: (*Call).list, Query: []string{"metadata", "state", "template", "startedAfter", "order", "limit", "nextToken"}},
		{Pattern: "GET " + box, Needs: read, Serve: (*Call).info},
		{Pattern: "GET " + box + "/metrics", Needs: read, Serve: (*Call).metrics, Query: []string{"start", "end"}},
		{Pattern: "GET /sandboxes/metrics", Needs: read, Serve: (*Call).latestMetrics, Query: []string{"sandbox_ids"}},
		{Pattern: "DELETE " + box, Needs: manage, Serve: (*Call).kill, Waits: true},
		// Its tokens have the key's scopes, and only what changes the sandbox takes manage.
		{Pattern: "POST " + box + "/connect", Needs: events.AllScopes, Serve: (*Call).connect, Waits: true},
		{Pattern: "POST /v2" + box + "/connect", Needs: events.AllScopes, Serve: (*Call).connect, Waits: true},
		{Pattern: "POST " + box + "/resume", Needs: manage, Serve: (*Call).resume, Waits: true},
		{Pattern: "POST " + box + "/pause", Needs: manage, Serve: (*Call).pause, Waits: true},
		{Pattern: "POST " + box + "/timeout", Needs: manage, Serve: (*Call).setTimeout, Waits: true},
		{Pattern: "POST " + box + "/refreshes", Needs: manage, Serve: (*Call).refresh, Waits: true},
		{Pattern: "PUT " + box + "/network", Needs: manage, Serve: (*Call).updateNetwork},
		{Pattern: "POST " + box + "/fork", Needs: manage, Serve: (*Call).fork, Waits: true},
		{Pattern: "POST " + box + "/snapshots", Needs: manage, Serve: (*Call).createSnapshot, Waits: true},
		{Pattern: "GET /snapshots", Needs: read, Serve: (*Call).listSnapshots, Query: []string{"sandboxID", "name", "limit", "nextToken"}},
		{Pattern: "DELETE /templates/{template}", Needs: manage, Serve: (*Call).deleteSnapshot},
		{Pattern: "GET /templates/aliases/{template}", Needs: read, Serve: (*Call).findAlias},
	}
	for tree, refusal := range map[string]string{
		"/templates": builds, "/v2/templates": builds, "/v3/templates": builds, "/default-templates": builds,
		"/volumes": volumes, "/volumecontent": volumes, "/secrets": secrets, "/teams": teams, "/unstable/teams": teams,
		box + "/logs": logs, "/v2" + box + "/logs": logs,
	} {
		routes = append(routes, Route{Pattern: tree, Needs: events.AllScopes, Refusal: refusal}, Route{Pattern: tree + "/", Needs: events.AllScopes, Refusal: refusal})
	}
	return routes
}

// Answer serves a call that has been let in.
func (r Route) Answer(c *Call) error {
	if r.Refusal != "" {
		return problem.New(http.StatusNotImplemented, events.ReasonUnsupported, "%s", r.Refusal)
	}
	if err := r.Serve(c); err != nil {
		return c.explain(err)
	}
	return nil
}

// explain keeps for their meanings the statuses that the SDKs act on: 404 is a sandbox or template
// that is not there, and 409 one that is paused.
func (c *Call) explain(err error) error {
	failed, isResult := errors.AsType[*client.ResultError](err)
	switch {
	case isGone(err):
		return notFound("the sandbox %.130q was not found", c.R.PathValue("sandbox"))
	case errors.Is(err, client.ErrPaused):
		return errPaused
	case isResult && failed.Result.Reason == events.ReasonConflict:
		return problem.BadRequest("%s", failed.Result.Message)
	}
	return err
}

var errPaused = problem.New(http.StatusConflict, events.ReasonPaused, "the sandbox is paused, and connect resumes it")

func notFound(format string, args ...any) error {
	return problem.New(http.StatusNotFound, events.ReasonNotFound, format, args...)
}

func unsupported(format string, args ...any) error {
	return problem.New(http.StatusBadRequest, events.ReasonUnsupported, format, args...)
}

// read is strict because a field that it does not know could be a restriction.
func (c *Call) read(into any) error {
	body, err := c.Body(maxBody)
	if err != nil || len(body) == 0 {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(into)
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return problem.BadRequest("%.80s cannot be this %.40s", cmp.Or(mistyped.Field, "the body"), mistyped.Value)
	} else if err != nil {
		return problem.BadRequest("Lullwake cannot honour the request: %.200v", strings.TrimPrefix(err.Error(), "json: "))
	}
	if !json.Valid(body) {
		return problem.BadRequest("the body must be one JSON object")
	}
	return nil
}

func (c *Call) done() error {
	c.W.WriteHeader(http.StatusNoContent)
	return nil
}

// sandbox finds the one that the path names, and wakes nothing.
func (c *Call) sandbox() (*client.Session, events.Status, error) {
	return c.sandboxNamed(c.R.PathValue("sandbox"))
}

// sandboxNamed returns a handle that cannot open the session, nor reach a later one of its name.
func (c *Call) sandboxNamed(name string) (*client.Session, events.Status, error) {
	if (events.Address{Tenant: c.Tenant(), Session: name}).Validate() != nil {
		return nil, events.Status{}, client.ErrNotFound
	}
	session, err := c.Session(name)
	if err != nil {
		return nil, events.Status{}, err
	}
	ctx, cancel := context.WithTimeout(c.R.Context(), askTimeout)
	defer cancel()
	status, err := session.Status(ctx)
	if err == nil && status.State.Ends() {
		err = client.ErrSessionClosed
	}
	return session.Pinned(status.OpenedAt), status, err
}

// do fails unless the request's outcome is ok.
func (c *Call) do(session *client.Session, request events.Request) (client.Result, error) {
	result, err := session.Do(c.R.Context(), request)
	if err != nil {
		return result, err
	}
	return result, result.Err()
}
