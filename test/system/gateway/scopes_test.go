package gateway

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

const (
	read, run, files, ports, manage = events.ScopeRead, events.ScopeExec, events.ScopeFiles, events.ScopePorts, events.ScopeManage
	// anyToken is for a route whose events or tools decide, or that gives nothing that the token lacks.
	anyToken = events.AllScopes
)

// routeScopes has, for each route with a token, the scopes of which any one gets in.
var routeScopes = map[string]events.Scopes{
	"GET /v1/sessions": read, "GET /v1/states": read, "GET /v1/sessions/{session}": read,
	"GET /v1/sessions/{session}/events": read, "GET /v1/sessions/{session}/history": read,
	"GET /v1/sessions/{session}/metrics": read, "GET /v1/usage": read, "GET /v1/audit": read,
	"GET /v1/snapshots": read, "GET /v1/snapshots/{snapshot...}": read,

	"POST /v1/sessions/{session}/exec": run, "GET /v1/sessions/{session}/terminal": run,
	"GET /v1/sessions/{session}/work/{id}": read | run | files | manage,

	"GET /v1/sessions/{session}/files/{path...}": files, "PUT /v1/sessions/{session}/files/{path...}": files,
	"DELETE /v1/sessions/{session}/files/{path...}": files,

	"/v1/sessions/{session}/ports/{port}": ports, "/v1/sessions/{session}/ports/{port}/{path...}": ports,
	"GET /v1/sessions/{session}/tcp/{port}": ports, "POST /v1/sessions/{session}/links": ports,
	"GET /v1/sessions/{session}/links": ports, "DELETE /v1/sessions/{session}/links/{link}": ports,

	"DELETE /v1/snapshots/{snapshot...}": manage,

	"POST /v1/sessions/{session}/events": anyToken, "POST /v1/sessions/{session}/{type}": anyToken,
	"GET /v1/token": anyToken, "POST /v1/tokens": anyToken, "POST /mcp": anyToken,
}

var eachScope = []events.Scopes{read, run, files, ports, manage}

// scoped returns a caller for all of the default tenant's sessions.
func (c caller) scoped(scopes events.Scopes) caller {
	return c.jwt(object{"tenant": "default", "scopes": scopes})
}

func (r reply) lacksScope() bool {
	return r.status == http.StatusForbidden && r.field("code") == "insufficient_scope"
}

func TestEveryRouteNeedsItsScope(t *testing.T) {
	c := calling(t)
	for pattern, public := range routes {
		if public {
			continue
		}
		require.Contains(t, routeScopes, pattern, "give it a line in routeScopes")
		method, path := split(pattern)
		// No session has this name, so whatever gets in is refused next, and does nothing.
		method, path = cmp.Or(strings.ToUpper(method), http.MethodGet), wildcard.ReplaceAllString(path, "no.name")+"?noSuchParameter"
		for _, scope := range eachScope {
			assert.Equal(t, !routeScopes[pattern].Has(scope), c.scoped(scope).do(method, path, "").lacksScope(), "%s with %s", pattern, scope)
		}
	}
}

func TestEveryTypeNeedsItsScopeHoweverItIsSent(t *testing.T) {
	c := calling(t)
	_, path := c.newSession()
	families := map[string]events.Scopes{
		"exec": run, "code": run, "process": run, "prompt": run, "file": files, "session": manage, "snapshot": manage, "cancel": run | files | manage,
	}
	for _, eventType := range events.Types() {
		short := strings.TrimPrefix(eventType, events.TypePrefix)
		family, _, _ := strings.Cut(short, ".")
		require.Contains(t, families, family)
		holder := c.scoped(events.AllScopes &^ families[family])
		assert.True(t, holder.post(path+"/"+short, "{}").lacksScope(), short)
		assert.True(t, holder.postEvent(path+"/events", "1", short, "{}").lacksScope(), short)
		assert.True(t, holder.post(path+"/events", "{}", "ce-specversion", "1.0", "ce-id", "1", "ce-source", "web", "ce-type", eventType).lacksScope(), short)
	}
	assert.True(t, c.scoped(events.AllScopes&^run).post(path+"/events", "{}", "ce-specversion", "1.0", "ce-id", "1", "ce-source", "web", "ce-type", "com.example.turn").lacksScope())

	c.scoped(run).post(path+"/exec?profile=reviewer", command("true")).problem(http.StatusForbidden, "insufficient_scope", "naming a profile")
	c.scoped(files).put(path+"/files/a?profile=reviewer", "a").problem(http.StatusForbidden, "insufficient_scope", "naming a profile")
	c.scoped(run).get(path+"/terminal?profile=reviewer").problem(http.StatusForbidden, "insufficient_scope", "naming a profile")
	c.scoped(manage).post(path+"/session.open", `{"env":{"BASH_ENV":"x"}}`).problem(http.StatusForbidden, "insufficient_scope", "variables")
	c.scoped(files).post(path+"/file.write", `{"path":"a","object":{"name":"o","size":1,"sha256":"`+strings.Repeat("0", 64)+`"}}`).
		problem(http.StatusForbidden, "insufficient_scope", "object")
	_, refusal := c.scoped(read).trySocket(path + "/terminal")
	assert.True(t, refusal.lacksScope())
	c.get(path+"/files/").problem(http.StatusNotFound, "no_session", "")
}

func TestEachScopeDoesItsOwnWorkAndSeesNoMore(t *testing.T) {
	c := calling(t)
	s, path := c.newSession()
	printed, content := rand.Text(), rand.Text()
	assert.Equal(t, printed, c.scoped(run).post(path+"/exec", command("printf "+printed), "Idempotency-Key", "printing").field("stdout"))
	c.scoped(files).put(path+"/files/"+content, content).is(http.StatusNoContent)
	assert.Equal(t, content, c.scoped(files).post(path+"/file.read", `{"path":"`+content+`"}`, "Idempotency-Key", "reading").field("text"))
	assert.Contains(t, c.scoped(files).get(path+"/files/").body, content)

	shows := func(scopes events.Scopes, what, secret string) bool {
		return strings.Contains(c.scoped(scopes).get(path+what).is(http.StatusOK).body+c.scoped(scopes).get(path+what, "Accept", "text/event-stream").body, secret)
	}
	for _, scope := range []events.Scopes{read, run, files, manage} {
		assert.Equal(t, scope.HasAny(read|run), shows(scope, "/work/printing", printed), scope.String())
		assert.Equal(t, scope == files, shows(scope, "/work/reading?wait=0", content), scope.String())
	}
	assert.True(t, shows(read, "/events?follow=false", printed))
	assert.False(t, shows(events.AllScopes&^files, "/events?follow=false", content))
	assert.True(t, shows(read|files, "/events?follow=false", content))

	// A port wakes its session, though its token may send no session.wake.
	server := c.scoped(ports).newApp(path, mirror)
	assert.Equal(t, "ok", c.scoped(manage).post(path+"/session.suspend", "").field("outcome"))
	s.AwaitState(events.StateSuspended)
	server.see("/").is(http.StatusOK)
}

func TestACancelReachesOnlyWorkOfItsScopes(t *testing.T) {
	c := calling(t)
	s, path := c.newSession()
	running, queued := s.Exec("sleep 600"), s.Send(&events.FileList{})
	alarm := s.Send(&events.SessionWake{After: new(events.Duration(harness.Patience * 10))})
	s.OK(alarm)
	cancel := func(scopes events.Scopes, id string) string {
		// The attribute that the gateway sets is not the caller's to choose.
		event := strings.Replace(structured(rand.Text(), "cancel", fmt.Sprintf(`{"id":%q,"source":%q}`, id, harness.Source)), "{", `{"scopes":"manage",`, 1)
		result := c.scoped(scopes).post(path+"/events"+patiently, event, "Content-Type", events.ContentType).result()
		return cmp.Or(result.Reason, string(result.Outcome))
	}
	assert.Equal(t, events.ReasonNotCancellable, cancel(files, running))
	assert.Equal(t, events.ReasonNotCancellable, cancel(run, queued))
	assert.Equal(t, events.ReasonNotCancellable, cancel(run|files, alarm))
	assert.Equal(t, "ok", cancel(files, queued))
	assert.Equal(t, "ok", cancel(manage, alarm))
	assert.Equal(t, "ok", cancel(run, running))
	for _, id := range []string{queued, running} {
		assert.Equal(t, "cancelled", c.get(path+"/work/"+id+"?source="+url.QueryEscape(harness.Source)).field("outcome"))
	}
}

func TestANarrowedTokenGainsNoScope(t *testing.T) {
	c := calling(t)
	scopesOf := func(holder caller) string {
		var grant struct{ Scopes events.Scopes }
		holder.get("/v1/token").is(http.StatusOK).into(&grant)
		return grant.Scopes.String()
	}
	holder := c.scoped(read | run)
	assert.Equal(t, "read exec", scopesOf(holder.narrowed("a")))
	reader := c.with(holder.post("/v1/tokens", `{"session":"a","scopes":["read"]}`).is(http.StatusOK).field("token"))
	assert.Equal(t, "read", scopesOf(reader.narrowed("a")))
	reader.post("/v1/tokens", `{"scopes":["read","exec"]}`).problem(http.StatusForbidden, "insufficient_scope", "needs the scope exec")
	for list, cause := range map[string]string{`[]`: "empty", `null`: "empty", `["exce"]`: "not a scope", `""`: "must be a list"} {
		c.post("/v1/tokens", `{"session":"a","scopes":`+list+`}`).problem(http.StatusBadRequest, "bad_request", cause)
	}
}

func TestEveryToolNeedsItsScope(t *testing.T) {
	c := calling(t)
	type tool struct {
		Name        string
		InputSchema struct{ Required []string }
	}
	offered := func(holder caller) (tools []tool, names []string) {
		listing := holder.post("/mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`, "Content-Type", "application/json", "Accept", "application/json, text/event-stream")
		_, data, _ := strings.Cut(listing.body, "data:")
		var listed struct{ Result struct{ Tools []tool } }
		require.NoError(t, json.Unmarshal([]byte(data), &listed))
		for _, tool := range listed.Result.Tools {
			names = append(names, tool.Name)
		}
		return listed.Result.Tools, names
	}
	for scope, want := range map[events.Scopes]string{
		read: "output session_list session_status snapshot_list", run: "bash cancel input output processes run_code",
		files: "edit list read write", ports: "", manage: "rollback session_close session_open session_suspend snapshot snapshot_delete",
	} {
		_, names := offered(c.scoped(scope))
		assert.ElementsMatch(t, strings.Fields(want), names, scope.String())
	}
	tools, _ := offered(c)
	require.NotEmpty(t, tools)
	for _, tool := range tools {
		arguments := object{}
		for _, name := range tool.InputSchema.Required {
			arguments[name] = "a"
		}
		assert.Contains(t, c.scoped(ports).tool(tool.Name, arguments).body, "needs the scope", tool.Name)
	}
	assert.Contains(t, c.scoped(manage).tool("session_open", object{"session": "a", "env": object{"A": "b"}}).body, "needs the scope exec")
}
