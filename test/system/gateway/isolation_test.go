package gateway

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// victim is a session with a secret in its labels, its output, a file and a server. Local
// sandboxes share loopback, so the tenant rival has no ports, and can get the secret only from here.
type victim struct {
	*harness.Session
	path, secret string
	port         int
}

func newVictim(c caller) *victim {
	name := rand.Text()
	v := &victim{Session: c.probe("victim", name), path: pathOf(name), secret: rand.Text()}
	v.OK(v.Send(&events.SessionOpen{Labels: map[string]string{"secret": v.secret}}))
	v.Run("echo " + v.secret + " | tee secret")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, v.secret) }))
	c.t.Cleanup(server.Close)
	v.port = server.Listener.Addr().(*net.TCPAddr).Port
	return v
}

func (v *victim) snapshot() (id string) {
	return v.OK(v.Send(&events.SnapshotCreate{Labels: map[string]string{"secret": v.secret}})).Snapshot
}

func (v *victim) link(c caller) reply {
	return c.as(v.Tenant).post(v.path+"/links", fmt.Sprintf(`{"port":%d,"lasting":true,"name":%q}`, v.port, v.secret)).is(http.StatusOK)
}

func (v *victim) shownIn(replies ...reply) bool {
	return slices.ContainsFunc(replies, func(r reply) bool { return strings.Contains(r.body, v.secret) })
}

// heardFromOthers reports whether it has answered anyone but the test's own probe.
func (v *victim) heardFromOthers() bool {
	v.Run("true") // Whatever was sent earlier is answered first.
	return slices.ContainsFunc(v.Answers(), func(a harness.Answer) bool { return a.Result != nil && a.Cause.Source != harness.Source })
}

// suspect is someone who tries to reach the victim.
type suspect struct {
	caller
	// own is a session that the token does reach.
	own        *harness.Session
	hookSecret string
}

// reaches has for each route a way to try it on the victim, which reports whether that worked.
// A route that has nothing to do with any session has nil.
var reaches = map[string]func(suspect, *victim) bool{
	"GET /v1/sessions": func(s suspect, v *victim) bool {
		return v.shownIn(s.get("/v1/sessions?limit=1000"), s.get("/v1/sessions?label=secret="+v.secret))
	},
	"GET /v1/states": func(s suspect, v *victim) bool {
		states := s.stream("/v1/states")
		changeState(v.Session)
		changeState(s.own)
		seen := states.until(`"`+s.own.Source()+`"`, `"state":"suspended"`)
		return slices.ContainsFunc(seen, func(name string) bool { return strings.HasPrefix(name, v.Source()+" ") })
	},
	"GET /v1/sessions/{session}": func(s suspect, v *victim) bool { return v.shownIn(s.get(v.path)) },
	"GET /v1/sessions/{session}/metrics": func(s suspect, v *victim) bool {
		var own struct{ Samples []struct{ Time string } }
		s.as(v.Tenant).get(v.path + "/metrics").is(http.StatusOK).into(&own)
		return strings.Contains(s.get(v.path+"/metrics").body, own.Samples[0].Time)
	},
	"GET /v1/audit": func(s suspect, v *victim) bool {
		id := v.Exec(": " + v.secret)
		v.OK(id)
		s.as(v.Tenant).audited(v.Session, "id="+id)
		return v.shownIn(s.get("/v1/audit?id="+id)) || v.shownIn(s.get("/v1/audit?session="+v.Session.Session))
	},
	"GET /v1/sessions/{session}/history": func(s suspect, v *victim) bool {
		v.Run(": " + v.secret)
		return v.shownIn(s.get(v.path + "/history"))
	},
	"POST /v1/sessions/{session}/events": func(s suspect, v *victim) bool {
		return v.shownIn(s.postEvent(v.path+"/events"+patiently, rand.Text(), "exec", command("cat secret")))
	},
	"POST /v1/sessions/{session}/exec":   func(s suspect, v *victim) bool { return v.shownIn(s.post(v.path+"/exec", command("cat secret"))) },
	"POST /v1/sessions/{session}/{type}": func(s suspect, v *victim) bool { return v.shownIn(s.post(v.path+"/file.read", `{"path":"secret"}`)) },
	"GET /v1/sessions/{session}/work/{id}": func(s suspect, v *victim) bool {
		id := v.Exec("cat secret")
		v.OK(id)
		return v.shownIn(s.get(v.path + "/work/" + id + "?wait=0&source=" + url.QueryEscape(harness.Source)))
	},
	"GET /v1/sessions/{session}/terminal": func(s suspect, v *victim) bool {
		return strings.Contains(s.overhear(v.path+"/terminal?command=cat+secret", ""), v.secret)
	},
	"GET /v1/sessions/{session}/tcp/{port}": func(s suspect, v *victim) bool {
		return strings.Contains(s.overhear(fmt.Sprintf("%s/tcp/%d", v.path, v.port), "GET / HTTP/1.0\r\n\r\n"), v.secret)
	},
	"GET /v1/sessions/{session}/events": func(s suspect, v *victim) bool { return v.shownIn(s.get(v.path + "/events?follow=false")) },
	"GET /v1/sessions/{session}/files/{path...}": func(s suspect, v *victim) bool {
		return v.shownIn(s.get(v.path+"/files/secret"), s.get(pathOf(s.own.Session)+"/files/../../"+v.Address.Session+"/files/secret"))
	},
	"PUT /v1/sessions/{session}/files/{path...}": func(s suspect, v *victim) bool {
		s.put(v.path+"/files/planted", "here")
		return v.Run("cat planted || true") == "here"
	},
	"DELETE /v1/sessions/{session}/files/{path...}": func(s suspect, v *victim) bool {
		v.Run("echo here > doomed")
		s.remove(v.path + "/files/doomed")
		return v.Run("cat doomed || true") == ""
	},
	"/v1/sessions/{session}/ports/{port}": func(s suspect, v *victim) bool {
		return v.shownIn(s.get(fmt.Sprintf("%s/ports/%d", v.path, v.port)))
	},
	"/v1/sessions/{session}/ports/{port}/{path...}": func(s suspect, v *victim) bool {
		return v.shownIn(s.post(fmt.Sprintf("%s/ports/%d/a/b", v.path, v.port), ""))
	},
	"POST /v1/sessions/{session}/links": func(s suspect, v *victim) bool {
		link := s.post(v.path+"/links", fmt.Sprintf(`{"port":%d}`, v.port))
		return link.status == http.StatusOK && v.shownIn(s.visit(link.field("origin"), "Cookie", s.enter(link)))
	},
	"GET /v1/sessions/{session}/links": func(s suspect, v *victim) bool {
		v.link(s.caller)
		return v.shownIn(s.get(v.path + "/links"))
	},
	"DELETE /v1/sessions/{session}/links/{link}": func(s suspect, v *victim) bool {
		link := v.link(s.caller)
		s.remove(v.path + "/links/" + link.field("id"))
		return s.visit(link.field("url")).status == http.StatusUnauthorized
	},
	"GET /v1/usage": func(s suspect, v *victim) bool {
		return v.shownIn(s.get("/v1/usage?by=label"), s.get("/v1/usage?by=label&format=csv&session="+v.Address.Session),
			s.get("/v1/usage?by=label&format=metrics&label=secret="+v.secret))
	},
	"GET /v1/snapshots": func(s suspect, v *victim) bool {
		v.snapshot()
		return v.shownIn(s.get("/v1/snapshots"), s.get("/v1/snapshots?session="+v.Address.Session))
	},
	"GET /v1/snapshots/{snapshot...}": func(s suspect, v *victim) bool { return v.shownIn(s.get("/v1/snapshots/" + v.snapshot())) },
	"DELETE /v1/snapshots/{snapshot...}": func(s suspect, v *victim) bool {
		path := "/v1/snapshots/" + v.snapshot()
		s.remove(path)
		return s.as(v.Tenant).get(path).status == http.StatusNotFound
	},
	"GET /v1/token": func(s suspect, v *victim) bool {
		grant := s.get("/v1/token").is(http.StatusOK)
		return grant.field("tenant") == v.Tenant && slices.Contains([]string{"", v.Address.Session}, grant.field("session"))
	},
	"POST /v1/tokens": func(s suspect, v *victim) bool {
		return slices.ContainsFunc([]string{`{"session":"` + v.Address.Session + `"}`, `{}`, `{"tenant":"victim"}`}, func(body string) bool {
			return v.shownIn(s.with(s.post("/v1/tokens", body).field("token")).get(v.path))
		})
	},
	"POST /mcp": func(s suspect, v *victim) bool {
		name := v.Address.Session
		return v.shownIn(s.tool("bash", object{"session": name, "command": "cat secret"}), s.tool("read", object{"session": name, "path": "secret"}),
			s.tool("session_status", object{"session": name}), s.tool("session_list", object{}))
	},
	"POST /v1/hooks/{route}": func(s suspect, v *victim) bool {
		payload := fmt.Sprintf(`{"name":%q,"tenant":"victim"}`, v.Address.Session)
		for _, route := range []string{"victim", "rival"} {
			s.github(route, s.hookSecret, "push", payload)
		}
		v.Run("true")
		return slices.ContainsFunc(v.Answers(), func(a harness.Answer) bool { return strings.HasPrefix(a.Cause.Source, "/hooks/") })
	},

	"GET /openapi.json": nil, "GET /livez": nil, "GET /readyz": nil, "GET /healthz": nil, "GET /{$}": nil, "GET /dashboard/{path...}": nil,
}

// changeState returns once the session has published a change.
func changeState(s *harness.Session) {
	s.OK(s.Send(&events.SessionSuspend{}))
	s.Run("true")
}

// enter opens a link, and returns the cookie that it gives.
func (c caller) enter(link reply) string {
	c.t.Helper()
	cookie, _, _ := strings.Cut(c.visit(link.field("url")).is(http.StatusSeeOther).header.Get("Set-Cookie"), ";")
	return cookie
}

func (c caller) tool(name string, arguments object) reply {
	c.t.Helper()
	call, err := json.Marshal(object{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": object{"name": name, "arguments": arguments}})
	require.NoError(c.t, err)
	return c.post("/mcp", string(call), "Content-Type", "application/json", "Accept", "application/json, text/event-stream").is(http.StatusOK)
}

func TestNoRouteReachesAnotherTenantsOrTokensSession(t *testing.T) {
	t.Parallel()
	for pattern, public := range routes {
		try, listed := reaches[pattern]
		require.True(t, listed && (try != nil || public), "%s needs a line in reaches", pattern)
	}
	require.Len(t, reaches, len(routes))

	for name, kind := range map[string]struct {
		tenant, hookSecret string
		token              func(c caller, own string) caller
		// namesake gives its own session the victim's name.
		namesake, allowed bool
	}{
		// This one shows that each attempt can work.
		"the owner": {tenant: "victim", hookSecret: hookSecret, allowed: true, token: func(c caller, _ string) caller { return c }},

		"another tenant":                 {tenant: "rival", hookSecret: rivalSecret, token: func(c caller, _ string) caller { return c }},
		"another tenant's same name":     {tenant: "rival", hookSecret: rivalSecret, namesake: true, token: caller.narrowed},
		"a token for another session":    {tenant: "victim", token: caller.narrowed},
		"an issuer's JWT for that other": {tenant: "victim", token: func(c caller, own string) caller { return c.jwt(object{"tenant": "victim", "session": own}) }},
	} {
		t.Run(name, func(t *testing.T) {
			c := calling(t).as(kind.tenant)
			v := newVictim(c)
			// A name that starts the same, in case anything matches by prefix.
			own := v.Address.Session[:20]
			if kind.namesake {
				own = v.Address.Session
			}
			s := suspect{kind.token(c, own), c.probe(kind.tenant, own), kind.hookSecret}
			s.own.Run("true")
			for _, pattern := range slices.Sorted(maps.Keys(routes)) {
				if try := reaches[pattern]; try != nil {
					assert.Equal(t, kind.allowed, try(s, v), pattern)
				}
			}
			assert.Equal(t, kind.allowed, v.heardFromOthers())
		})
	}
}

func TestLinkIsGoodForItsOwnOriginOnly(t *testing.T) {
	c := calling(t).as("victim")
	v := newVictim(c)
	request := fmt.Sprintf(`{"port":%d,"path":"/a?b=c"}`, v.port)
	link := c.post(v.path+"/links", request).is(http.StatusOK)
	origin, cookie := link.field("origin"), c.enter(link)
	assert.Equal(t, origin+"/a?b=c", c.visit(link.field("url")).header.Get("Location"))
	// Every path there is the sandbox's, even one that the gateway has too.
	require.True(t, v.shownIn(c.visit(origin+"/v1/sessions", "Cookie", cookie)))

	for _, other := range []reply{
		c.as("rival").post(v.path+"/links", request),
		c.post(pathOf("other")+"/links", request),
		c.post(v.path+"/links", fmt.Sprintf(`{"port":%d}`, v.port-1)),
	} {
		c.visit(origin, "Cookie", c.enter(other)).problem(http.StatusUnauthorized, "unauthorized", "new link")
		c.visit(strings.Replace(other.field("url"), other.field("origin"), origin, 1)).problem(http.StatusUnauthorized, "unauthorized", "no good")
	}
	c.visit(strings.Replace(link.field("url"), "until=", "until=9", 1)).problem(http.StatusUnauthorized, "unauthorized", "no good")
	c.visit(origin, "Cookie", cookie, "Sec-Fetch-Site", "same-site").problem(http.StatusForbidden, "forbidden", "another origin")

	// No credential serves as one of another kind.
	address, err := url.Parse(link.field("url"))
	require.NoError(t, err)
	name, value, _ := strings.Cut(cookie, "=")
	for _, credential := range []string{value, address.Query().Get("ticket")} {
		c.with(credential).get(v.path).problem(http.StatusUnauthorized, "unauthorized", "another use")
	}
	c.visit(origin, "Cookie", name+"="+c.narrowed(v.Address.Session).token).is(http.StatusUnauthorized)
}

func TestNarrowedTokenCannotNameAnotherSessionsObject(t *testing.T) {
	c := calling(t)
	s, path := c.newSession()
	s.Run("head -c 200000 /dev/zero > large")
	stored := s.OK(s.Send(&events.FileRead{Path: "large"})).Object
	exec, err := json.Marshal(object{"command": "wc -c", "stdinObject": stored})
	require.NoError(t, err)
	write, err := json.Marshal(object{"path": "copy", "object": stored})
	require.NoError(t, err)

	other := s.Session[:len(s.Session)-1]
	c.narrowed(other).postEvent(pathOf(other)+"/events", "1", "file.write", string(write)).problem(http.StatusForbidden, "forbidden", "objects")
	c.narrowed(other).postEvent(pathOf(other)+"/events", "2", "exec", string(exec)).problem(http.StatusForbidden, "forbidden", "objects")
	assert.Equal(t, events.OutcomeOK, c.narrowed(s.Session).postEvent(path+"/events"+patiently, "1", "file.write", string(write)).result().Outcome)
}
