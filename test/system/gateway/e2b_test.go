package gateway

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// The statuses and required fields here are those of E2B's specification, on which its Python SDK insists.

var (
	handleFields = []string{"sandboxID", "templateID", "clientID", "envdVersion", "envdAccessToken", "trafficAccessToken", "domain"}
	listedFields = []string{"sandboxID", "templateID", "clientID", "envdVersion", "startedAt", "endAt", "state", "cpuCount", "memoryMB", "diskSizeMB"}
	metricFields = []string{"timestamp", "timestampUnix", "cpuCount", "cpuUsedPct", "memUsed", "memTotal", "memCache", "diskUsed", "diskTotal"}
)

// e2b makes a request of E2B's API, which api/openapi.json does not describe.
func (c caller) e2b(method, path, body string, headers ...string) reply {
	c.t.Helper()
	if c.token != "" {
		headers = append(headers, "X-API-Key", "e2b_"+hex.EncodeToString([]byte(c.token)))
	}
	response, err := direct.Do(c.with("").request(method, path, strings.NewReader(body), headers...))
	require.NoError(c.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(c.t, err)
	return reply{c.t, response.StatusCode, response.Header, string(text)}
}

// refused requires an error in E2B's form.
func (r reply) refused(status int, cause string) {
	r.t.Helper()
	var failure struct {
		Code    int
		Message string
	}
	r.is(status).into(&failure)
	assert.Equal(r.t, status, failure.Code)
	assert.Contains(r.t, failure.Message, cause)
}

func hasFields(t *testing.T, object map[string]any, names []string) {
	t.Helper()
	for _, name := range names {
		assert.NotNil(t, object[name], name)
	}
}

type e2bBox struct {
	caller
	id, path, domain, access, traffic string
}

func (c caller) boxOf(r reply) e2bBox {
	c.t.Helper()
	var fields map[string]any
	r.into(&fields)
	hasFields(c.t, fields, handleFields)
	id := r.field("sandboxID")
	return e2bBox{c, id, "/sandboxes/" + id, r.field("domain"), r.field("envdAccessToken"), r.field("trafficAccessToken")}
}

func (c caller) createBox(options string, headers ...string) e2bBox {
	c.t.Helper()
	return c.boxOf(c.e2b("POST", "/v2/sandboxes", options, headers...).is(http.StatusCreated))
}

func (b e2bBox) envd(method, path, body string) reply {
	b.t.Helper()
	return b.with("").e2b(method, path, body, "E2b-Sandbox-Id", b.id, "E2b-Sandbox-Port", "49983", "X-Access-Token", b.access, "Content-Type", "application/json")
}

// stat sends an event to the session, as every use of a sandbox does.
func (b e2bBox) stat(path string) reply {
	b.t.Helper()
	return b.envd("POST", "/filesystem.Filesystem/Stat", fmt.Sprintf(`{"path":%q}`, path))
}

// isUnreachable goes by the code and the words from which the SDKs make their error.
func (b e2bBox) isUnreachable() {
	b.t.Helper()
	failure := b.stat(".")
	assert.Equal(b.t, "unavailable", failure.field("code"))
	assert.Contains(b.t, failure.field("message"), "sandbox was not found")
}

func (b e2bBox) run(line string) string {
	b.t.Helper()
	return b.post(pathOf(b.id)+"/exec", command(line)).is(http.StatusOK).field("stdout")
}

func (b e2bBox) left() time.Duration {
	b.t.Helper()
	end, err := time.Parse(time.RFC3339, b.e2b("GET", b.path, "").is(http.StatusOK).field("endAt"))
	require.NoError(b.t, err)
	return time.Until(end).Round(time.Minute)
}

func (b e2bBox) state() string { return b.e2b("GET", b.path, "").field("state") }

func (b e2bBox) awaitState(state string) {
	b.t.Helper()
	require.Eventually(b.t, func() bool { return b.state() == state }, harness.Patience, 20*time.Millisecond)
}

func TestAnE2BSandboxIsTimedPausedResumedAndKilled(t *testing.T) {
	c := calling(t)
	b := c.boxOf(c.e2b("POST", "/sandboxes", `{"templateID":"base","timeout":600,"secure":true,"allow_internet_access":true,"mcp":null,"envVars":{"A":"b"}}`).is(http.StatusCreated))
	assert.Equal(t, "b\n", b.run("echo $A"))
	var detail map[string]any
	b.e2b("GET", b.path, "").is(http.StatusOK).into(&detail)
	hasFields(t, detail, listedFields)
	assert.Equal(t, "base", detail["templateID"])
	assert.Positive(t, detail["memoryMB"])
	assert.Equal(t, "0s", c.get(pathOf(b.id)).field("idleTimeout"))
	assert.Equal(t, 10*time.Minute, b.left())

	b.e2b("POST", b.path+"/timeout", `{"timeout":120}`).is(http.StatusNoContent)
	b.e2b("POST", "/v2"+b.path+"/connect", `{"timeout":60}`).is(http.StatusOK)
	assert.Equal(t, 2*time.Minute, b.left(), "connect never shortens")
	assert.Equal(t, b.access, b.e2b("POST", b.path+"/connect", `{"timeout":1200}`).is(http.StatusOK).field("envdAccessToken"))
	assert.Equal(t, 20*time.Minute, b.left())
	b.e2b("POST", b.path+"/refreshes", `{"duration":1800}`).is(http.StatusNoContent)
	assert.Equal(t, 30*time.Minute, b.left())
	b.e2b("POST", b.path+"/resume", `{}`).refused(http.StatusConflict, "already running")

	pid := b.run("sleep 600 >/dev/null 2>&1 & echo $!")
	alive := func() string { return b.run("kill -0 " + strings.TrimSpace(pid) + " && echo alive") }
	b.e2b("POST", b.path+"/pause", "").is(http.StatusNoContent)
	b.e2b("POST", b.path+"/pause", `{}`).refused(http.StatusConflict, "paused")
	b.e2b("POST", b.path+"/timeout", `{"timeout":60}`).refused(http.StatusNotFound, "paused")
	b.isUnreachable()
	b.envd("GET", "/health", "").is(http.StatusBadGateway)
	assert.Equal(t, "paused", b.state())
	b.e2b("POST", "/v2"+b.path+"/connect", `{}`).is(http.StatusCreated)
	assert.Equal(t, "alive\n", alive())
	assert.Equal(t, 5*time.Minute, b.left())

	b.e2b("POST", b.path+"/pause", `{}`).is(http.StatusNoContent)
	b.e2b("POST", b.path+"/resume", `{"timeout":60,"memory":false}`).is(http.StatusCreated)
	assert.Empty(t, alive())
	b.stat(".").is(http.StatusOK)

	b.e2b("DELETE", b.path, "").is(http.StatusNoContent)
	for _, path := range []string{b.path, "/sandboxes/never-made", "/sandboxes/not%20a%20name"} {
		b.e2b("DELETE", path, "").refused(http.StatusNotFound, "not found")
		b.e2b("GET", path, "").refused(http.StatusNotFound, "not found")
		b.e2b("POST", path+"/connect", `{"timeout":60}`).refused(http.StatusNotFound, "not found")
	}
	c.get(pathOf("never-made")).is(http.StatusNotFound)
	b.isUnreachable()

	// A later session of its name is not the token's, and a connect gives it no deadline.
	c.post(pathOf(b.id)+"/session.open", `{}`).is(http.StatusOK)
	b.isUnreachable()
	b.envd("GET", "/health", "").is(http.StatusBadGateway)
	c.boxOf(b.e2b("POST", b.path+"/connect", `{"timeout":60}`).is(http.StatusOK)).stat(".").is(http.StatusOK)
	assert.Empty(t, c.get(pathOf(b.id)).field("closesAt"))
}

func TestAnE2BSandboxEndsOrPausesAtItsTimeout(t *testing.T) {
	c := calling(t)
	killed, paused := c.createBox(`{}`), c.createBox(`{"timeout":1,"autoPause":true,"autoResume":{"enabled":true}}`)
	killed.e2b("POST", killed.path+"/timeout", `{"timeout":0}`).is(http.StatusNoContent)
	killed.awaitState("")
	assert.Equal(t, "deadline", c.get(pathOf(killed.id)).field("reason"))
	paused.awaitState("paused")
	paused.stat(".").is(http.StatusOK)
	require.Eventually(t, func() bool { return paused.left() == 5*time.Minute }, harness.Patience, 20*time.Millisecond)
}

func TestAnIdempotencyKeyMakesOneE2BSandbox(t *testing.T) {
	c, key := calling(t), strings.ToLower(rand.Text())
	first := c.createBox(`{}`, "Idempotency-Key", key)
	assert.Equal(t, first, c.createBox(`{}`, "Idempotency-Key", key))
	c.e2b("POST", "/v2/sandboxes", `{"timeout":9}`, "Idempotency-Key", key).refused(http.StatusConflict, "other options")
	first.e2b("DELETE", first.path, "").is(http.StatusNoContent)
	c.e2b("POST", "/v2/sandboxes", `{}`, "Idempotency-Key", key).refused(http.StatusConflict, "has ended")
}

func TestE2BSandboxesAreListedByAnyMetadata(t *testing.T) {
	c, run := calling(t), rand.Text()
	const oddKey, oddValue = "ключ & co", "100% a+b=c\n"
	old := c.createBox(fmt.Sprintf(`{"metadata":{"run":%q,%q:%q}}`, run, oddKey, oddValue))
	young := c.createBox(fmt.Sprintf(`{"templateID":"reviewer","metadata":{"run":%q}}`, run))
	young.e2b("POST", young.path+"/pause", "").is(http.StatusNoContent)
	list := func(path, metadata string) (ids []string, next string) {
		var page []map[string]any
		r := c.e2b("GET", path+"&metadata="+url.QueryEscape("run="+run+metadata), "").is(http.StatusOK)
		r.into(&page)
		for _, listed := range page {
			hasFields(t, listed, listedFields)
			ids = append(ids, listed["sandboxID"].(string))
		}
		return ids, r.header.Get("X-Next-Token")
	}
	for query, wanted := range map[string][]string{
		"": {young.id, old.id}, "order=asc&state=running,paused": {old.id, young.id}, "state=paused": {young.id}, "state=running&limit=1": {old.id},
		"template=base": {old.id}, "startedAfter=" + young.e2b("GET", young.path, "").field("startedAt"): {young.id},
	} {
		ids, next := list("/v2/sandboxes?"+query, "")
		assert.Equal(t, wanted, ids, query)
		assert.Empty(t, next, query)
	}
	first, next := list("/v2/sandboxes?limit=1", "")
	rest, _ := list("/v2/sandboxes?limit=1&nextToken="+next, "")
	assert.Equal(t, []string{young.id, old.id}, append(first, rest...))
	running, _ := list("/sandboxes?", "")
	assert.Equal(t, []string{old.id}, running)
	odd, _ := list("/v2/sandboxes?", "&"+url.Values{url.PathEscape(oddKey): {url.PathEscape(oddValue)}}.Encode())
	assert.Equal(t, []string{old.id}, odd)
	var detail struct{ Metadata map[string]string }
	old.e2b("GET", old.path, "").into(&detail)
	assert.Equal(t, map[string]string{"run": run, oddKey: oddValue}, detail.Metadata)
}

func TestE2BSnapshotsAreTemplatesAndForksHaveTheFiles(t *testing.T) {
	c, name := calling(t), rand.Text()
	b := c.createBox(`{"autoPause":true,"metadata":{"of":"origin"}}`)
	take := func(content, name string) string {
		b.run("echo " + content + " > kept")
		return b.e2b("POST", b.path+"/snapshots", fmt.Sprintf(`{"name":%q}`, name)).is(http.StatusCreated).field("snapshotID")
	}
	first, named := take("one", ""), take("two", name)
	assert.Equal(t, named, take("three", name), "the name passes to the later one")

	// Whoever may use one session alone does not choose what the tenant's others start from.
	guest := c.createBox(`{}`)
	guest.caller = c.narrowed(guest.id)
	guest.run("echo planted > kept")
	guest.e2b("POST", guest.path+"/snapshots", fmt.Sprintf(`{"name":%q}`, name)).refused(http.StatusForbidden, "one session")
	assert.Equal(t, "denied", guest.post(pathOf(guest.id)+"/snapshot.create", fmt.Sprintf(`{"labels":{"e2b/name":%q}}`, name)).field("reason"))
	guest.e2b("POST", guest.path+"/snapshots", "").is(http.StatusCreated)

	assert.Equal(t, "one\n", c.createBox(fmt.Sprintf(`{"templateID":%q}`, first)).run("cat kept"))
	assert.Equal(t, "three\n", c.createBox(fmt.Sprintf(`{"templateID":%q}`, named)).run("cat kept"))
	c.e2b("GET", "/templates/aliases/"+name, "").is(http.StatusOK)
	assert.JSONEq(t, fmt.Sprintf(`[{"snapshotID":%q,"names":[%[1]q]}]`, named), c.e2b("GET", "/snapshots?name="+name, "").body)
	page := c.e2b("GET", "/snapshots?limit=1&sandboxID="+b.id, "").is(http.StatusOK)
	rest := c.e2b("GET", "/snapshots?limit=1&sandboxID="+b.id+"&nextToken="+page.header.Get("X-Next-Token"), "").is(http.StatusOK)
	assert.Contains(t, page.body+rest.body, fmt.Sprintf(`[{"snapshotID":%q,"names":[]}]`, first))
	assert.Contains(t, page.body+rest.body, named)
	assert.Empty(t, rest.header.Get("X-Next-Token"))

	var forks []struct{ Sandbox map[string]any }
	b.e2b("POST", b.path+"/fork", `{"count":2,"timeout":120}`).is(http.StatusCreated).into(&forks)
	require.Len(t, forks, 2)
	hasFields(t, forks[0].Sandbox, handleFields)
	id := forks[1].Sandbox["sandboxID"].(string)
	fork := e2bBox{caller: c, id: id, path: "/sandboxes/" + id, access: forks[1].Sandbox["envdAccessToken"].(string)}
	fork.stat("kept").is(http.StatusOK)
	assert.Equal(t, 2*time.Minute, fork.left())
	assert.Contains(t, fork.e2b("GET", fork.path, "").body, `"onTimeout":"pause"`)

	c.e2b("DELETE", "/templates/"+named, "").is(http.StatusNoContent)
	c.e2b("DELETE", "/templates/"+name, "").refused(http.StatusNotFound, name)
	c.e2b("POST", "/v2/sandboxes", fmt.Sprintf(`{"templateID":%q}`, name)).refused(http.StatusNotFound, "reviewer")
}

func TestE2BRefusesByNameWhatItCannotDo(t *testing.T) {
	c := calling(t).as("e2b")
	for options, cause := range map[string]string{
		`{"allow_internet_access":false}`:                    "offline: true",
		`{"network":{"denyOut":["0.0.0.0/0"]}}`:              "network.denyOut",
		`{"network":{"allowOut":["example.com"]}}`:           "egress.allow",
		`{"network":{"rules":{"example.com":[]}}}`:           "credential route",
		`{"network":{"egressProxy":{"address":"proxy"}}}`:    "network.egressProxy",
		`{"network":{"dnsServers":[]}}`:                      "network.dnsServers",
		`{"network":{"httpsPorts":[8443]}}`:                  "network.httpsPorts",
		`{"network":{"allowPublicTraffic":true}}`:            "publicPorts: true",
		`{"network":{"maskRequestHost":"a\r\nb"}}`:           "maskRequestHost",
		`{"network":{"denyIn":["0.0.0.0/0"]}}`:               "denyIn",
		`{"mcp":{}}`:                                         "servers",
		`{"iam":{"tokens":{}}}`:                              "iam",
		`{"volumeMounts":[{"name":"data","path":"/data"}]}`:  "volumeMounts",
		`{"timeout":0}`:                                      "at least 1 second",
		`{"envVars":{"A B":"c"}}`:                            "env name",
		`{"autoResume":{"enabled":true}}`:                    "autoPause",
		`{"templateID":"offline","autoPause":true}`:          "ephemeral",
		`{"templateID":"offline","network":{"rules":[1,2]}}`: "rules",
	} {
		c.e2b("POST", "/v2/sandboxes", options).refused(http.StatusBadRequest, cause)
	}
	for route, cause := range map[string]string{
		"POST /v3/templates": "template builds", "GET /templates": "template builds", "POST /templates/tags": "template builds",
		"POST /volumes": "volumes", "GET /secrets/a": "secrets", "GET /v2/sandboxes/a/logs?limit=1": "logs",
	} {
		method, path, _ := strings.Cut(route, " ")
		c.e2b(method, path, "").refused(http.StatusNotImplemented, cause)
	}
	for _, query := range []string{"state=gone", "order=up", "limit=0", "nextToken=%25", "startedAfter=today", "metadata=a%3D%25", "colour=red"} {
		c.e2b("GET", "/v2/sandboxes?"+query, "").refused(http.StatusBadRequest, "")
	}

	b := c.createBox(`{"templateID":"offline","allow_internet_access":false}`)
	b.e2b("PUT", b.path+"/network", `{"denyOut":["0.0.0.0/0"]}`).is(http.StatusNoContent)
	b.e2b("PUT", b.path+"/network", `{"allow_internet_access":true}`).refused(http.StatusBadRequest, "cannot be opened")
	b.e2b("POST", b.path+"/pause", "").refused(http.StatusBadRequest, "ephemeral")
	b.e2b("POST", b.path+"/snapshots", `{"memory":true}`).refused(http.StatusBadRequest, "processes in a snapshot")
	b.e2b("POST", b.path+"/fork", `{"count":21}`).refused(http.StatusBadRequest, "count")
	b.e2b("DELETE", "/templates/offline", "").refused(http.StatusBadRequest, "profile")
}

func TestAnE2BTokenReachesItsOwnSandboxAlone(t *testing.T) {
	c, _ := callingReplica(t)
	elsewhere := callerOf(t, c.stack)
	b, other := elsewhere.createBox(`{}`), elsewhere.createBox(`{}`)
	b.caller = c
	b.run("echo mine > file")
	b.stat("file").is(http.StatusOK)

	for name, token := range map[string]string{
		"another's": other.access, "for ports": b.traffic, "the key": c.token, "none": "",
		"of another life": strings.Replace(b.access, "~1", "~2", 1), "as stored": strings.Split(b.access, "~")[0],
	} {
		suspect := b
		suspect.access = token
		assert.Equal(t, http.StatusUnauthorized, suspect.stat("file").status, name)
	}
	c.with(b.access).e2b("GET", b.path, "").refused(http.StatusUnauthorized, "")
	c.with(strings.Split(b.access, "~")[0]).get(pathOf(b.id)).is(http.StatusUnauthorized)
	c.with("").e2b("GET", b.path, "").refused(http.StatusUnauthorized, "X-API-Key")
	c.with("").e2b("POST", "/execute", `{"code":"1"}`, "E2B-Traffic-Access-Token", b.traffic).is(http.StatusUnauthorized)
	c.as("rival").e2b("DELETE", b.path, "").refused(http.StatusNotFound, "not found")
	c.with("").e2b("GET", "/health", "", "Host", "49983-"+b.id+"."+b.domain, "X-Access-Token", b.access).is(http.StatusNoContent)
	c.with("").e2b("GET", "/health", "", "Host", "49983-"+other.id+"."+b.domain, "X-Access-Token", b.access).is(http.StatusUnauthorized)

	signed := func(token, path string) reply {
		sum := sha256.Sum256([]byte("file:read::" + token))
		return c.with("").e2b("GET", "/files?"+url.Values{"path": {path}, "signature": {"v1_" + base64.RawStdEncoding.EncodeToString(sum[:])}}.Encode(), "")
	}
	assert.Equal(t, "mine\n", signed(b.access, "file").is(http.StatusOK).body)
	signed(other.access, "file").is(http.StatusNotFound)
	signed(b.access, "another").is(http.StatusUnauthorized)

	// A narrowed key gives a token no more than it has, and for no longer.
	reader := c.with(c.post("/v1/tokens", fmt.Sprintf(`{"session":%q,"scopes":["read"],"ttl":"3s"}`, b.id)).is(http.StatusOK).field("token"))
	weak := reader.boxOf(reader.e2b("POST", "/v2"+b.path+"/connect", `{}`).is(http.StatusOK))
	weak.stat("file").is(http.StatusForbidden)
	reader.e2b("DELETE", b.path, "").refused(http.StatusForbidden, "manage")
	reader.e2b("POST", b.path+"/connect", `{"timeout":9000}`).refused(http.StatusForbidden, "manage")
	reader.e2b("GET", other.path, "").refused(http.StatusForbidden, b.id)
	assert.NotContains(t, reader.e2b("GET", "/v2/sandboxes", "").is(http.StatusOK).body, other.id)
	c.narrowed(b.id).e2b("POST", b.path+"/fork", "").refused(http.StatusForbidden, b.id)
	assert.Eventually(t, func() bool { return weak.envd("GET", "/health", "").status == http.StatusUnauthorized }, harness.Patience, 100*time.Millisecond)
}

func TestATrafficTokenHasContextsOnlyWhereTheSDKCanNeedThem(t *testing.T) {
	c := calling(t)
	ask := func(b e2bBox, method, path string) reply {
		return c.with("").e2b(method, path, "", "E2B-Traffic-Access-Token", b.traffic)
	}
	for _, options := range []string{`{}`, `{"templateID":"base"}`} {
		plain := c.createBox(options)
		again := c.boxOf(c.e2b("POST", plain.path+"/connect", `{"timeout":600}`))
		for path, method := range map[string]string{"/contexts": "POST", "/contexts/python-default": "DELETE", "/contexts/python-default/restart": "POST"} {
			ask(plain, method, path).refused(http.StatusForbidden, "only ports")
		}
		ask(again, "GET", "/contexts").refused(http.StatusForbidden, "only ports")
	}
	interpreter := c.createBox(`{"templateID":"default"}`)
	assert.Contains(t, ask(interpreter, "GET", "/contexts").is(http.StatusOK).body, "python-default")
	ask(interpreter, "POST", "/execute").is(http.StatusUnauthorized)
	ask(interpreter, "GET", "/files?path=.").is(http.StatusUnauthorized)
}

func TestE2BPortsArePrivateUnlessTheProfileSaysOtherwise(t *testing.T) {
	c := calling(t).as("e2b")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Host+r.Header.Get("E2B-Traffic-Access-Token"))
	}))
	t.Cleanup(server.Close)
	port := server.Listener.Addr().(*net.TCPAddr).Port
	host := func(b e2bBox) string { return fmt.Sprintf("%d-%s.%s", port, b.id, b.domain) }
	visit := func(b e2bBox, token string) reply {
		return c.with("").e2b("GET", "/", "", "Host", host(b), "E2B-Traffic-Access-Token", token)
	}
	private, public := c.createBox(`{}`), c.createBox(`{"templateID":"public","network":{"maskRequestHost":"localhost:${PORT}"}}`)
	shy := c.createBox(`{"templateID":"public","network":{"allowPublicTraffic":false}}`)

	assert.Equal(t, host(private), visit(private, private.traffic).is(http.StatusOK).body)
	assert.Equal(t, fmt.Sprint("localhost:", port), visit(public, "").is(http.StatusOK).body)
	visit(private, "").refused(http.StatusForbidden, "trafficAccessToken")
	visit(shy, "").refused(http.StatusForbidden, "trafficAccessToken")
	visit(shy, shy.traffic).is(http.StatusOK)
	visit(private, shy.traffic).refused(http.StatusUnauthorized, "another sandbox")
	c.with("").e2b("GET", "/health", "", "Host", "49983-"+public.id+"."+public.domain).is(http.StatusUnauthorized)
	byHeaders := c.with("").e2b("GET", "/", "", "E2b-Sandbox-Id", public.id, "E2b-Sandbox-Port", fmt.Sprint(port)).is(http.StatusOK)
	assert.Equal(t, "sandbox", byHeaders.header.Get("Content-Security-Policy"), "the page is on the gateway's own origin")

	public.e2b("POST", public.path+"/pause", "").is(http.StatusNoContent)
	visit(public, "").refused(http.StatusBadGateway, "paused")
}

func TestMetricsAreMeasuredAndWakeNothing(t *testing.T) {
	c := calling(t)
	b := c.createBox(`{}`)
	b.run("(while :; do :; done) >/dev/null 2>&1 &")
	var metrics []map[string]any
	require.Eventually(t, func() bool {
		b.e2b("GET", b.path+"/metrics", "").is(http.StatusOK).into(&metrics)
		return metrics[len(metrics)-1]["cpuUsedPct"].(float64) > 0
	}, harness.Patience, 100*time.Millisecond)
	b.e2b("POST", b.path+"/pause", "").is(http.StatusNoContent)
	last := metrics[len(metrics)-1]
	hasFields(t, last, metricFields)
	assert.Positive(t, last["memUsed"])
	assert.Less(t, last["memUsed"], 64e6, "it is the sandbox's, and not the machine's")
	assert.Greater(t, last["diskTotal"], last["diskUsed"])
	assert.JSONEq(t, `[]`, b.e2b("GET", b.path+"/metrics?start=1&end=2", "").body)
	assert.Contains(t, b.e2b("GET", "/sandboxes/metrics?sandbox_ids=gone,"+b.id, "").is(http.StatusOK).body, `{"sandboxes":{"`+b.id)

	s, path := c.newSession()
	s.OK(s.Send(&events.SessionOpen{IdleTimeout: new(events.Duration(time.Second)), DozeFor: new(events.Duration(time.Hour))}))
	require.Eventually(t, func() bool {
		assert.Contains(t, c.get(path+"/metrics").is(http.StatusOK).body, "memoryTotal")
		return c.get(path).field("state") == "dozing"
	}, harness.Patience, 50*time.Millisecond, "asking kept it awake")
	assert.Contains(t, c.get(path+"/metrics").is(http.StatusOK).body, "memoryTotal")
	undisturbed := asleep(t, s)
	assert.JSONEq(t, `{"samples":[]}`, c.get(path+"/metrics").is(http.StatusOK).body)
	undisturbed()
}
