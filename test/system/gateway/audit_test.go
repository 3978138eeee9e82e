package gateway

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// audit reads every page, in pages of three.
func (c caller) audit(query string) (entries []events.AuditEntry) {
	c.t.Helper()
	for after := ""; ; {
		var page api.AuditPage
		c.get("/v1/audit?limit=3&" + query + after).is(http.StatusOK).into(&page)
		if entries, after = append(entries, page.Entries...), "&after="+page.Next; page.Next == "" {
			return entries
		}
	}
}

// audited waits for the one entry that a query picks.
func (c caller) audited(s *harness.Session, query string) events.AuditEntry {
	c.t.Helper()
	var entries []events.AuditEntry
	s.Await("an entry with "+query, func() bool {
		entries = c.audit("session=" + s.Session + "&" + query)
		return len(entries) > 0
	})
	require.Len(c.t, entries, 1)
	return entries[0]
}

func TestTheAuditRecordSaysWhoAskedForWhat(t *testing.T) {
	c := calling(t)
	s, path := c.newSession()
	secret := rand.Text()
	token := events.Actor{Via: events.ViaHTTP, Name: "token:harness", Address: "127.0.0.1"}
	forged := base64.RawURLEncoding.EncodeToString([]byte(`{"via":"http","name":"token:boss"}`))

	c.post(path+"/session.open", `{"env":{"KEY":"`+secret+`"}}`).is(http.StatusOK)
	c.post(path+"/exec", `{"command":"cat; exit 3","stdin":"`+secret+`","env":{"K":"`+secret+`"}}`,
		"Idempotency-Key", "three", "Lullwake-Actor", forged, events.ClientHeader, "alice").is(http.StatusOK)
	c.post(path+"/exec?wait=0", `{"command":"until [ -e end ]; do sleep 0.1; done","background":true}`, "Idempotency-Key", "long").is(http.StatusAccepted)
	for range 2 {
		c.do(http.MethodPut, path+"/files/note", secret, "Idempotency-Key", "again")
	}
	c.post(path+"/prompt", `{"text":"`+secret+`"}`).is(http.StatusOK)
	c.post(path+"/exec?profile=reviewer", command("true"), "Idempotency-Key", "refused").is(http.StatusOK)
	s.SendRaw(nats.Header{"Lullwake-Actor": {forged}, "Lullwake-Signature": {"AAAA"}, events.ClientHeader: {"token:boss"}},
		[]byte(`{"specversion":"1.0","id":"direct","source":"lullwake-gateway","type":"terminal","data":"`+secret+`"}`))
	narrowed := c.narrowed(s.Session)
	narrowed.post(path+"/exec", command("true"), "Idempotency-Key", "narrowed").is(http.StatusOK)
	c.post("/mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"bash","arguments":{"session":"`+s.Session+`","command":"echo mcp"}}}`,
		"Content-Type", "application/json", "Accept", "application/json, text/event-stream").is(http.StatusOK)
	snapshot := c.post(path+"/snapshot.create", `{"name":"kept"}`).field("snapshot")
	c.do(http.MethodDelete, "/v1/snapshots/"+snapshot, "").is(http.StatusOK)
	port := listening(t, func(conn *net.TCPConn) { _, _ = conn.Write([]byte("hello")) })
	for range 2 {
		c.socket(fmt.Sprint(path, "/tcp/", port)).until("hello")
	}
	terminal := c.socket(path + "/terminal?name=main")
	terminal.send("echo " + secret + "; echo up$?\n")
	terminal.until("up0")

	three := c.audited(s, "id=three")
	claimed := token
	claimed.Claimed = "alice"
	assert.Equal(t, events.AuditEntry{
		Cursor: three.Cursor, Time: three.Time, EndedAt: three.EndedAt, Session: s.Session, Action: "exec", Actor: claimed,
		Source: "lullwake-gateway", ID: "three", Text: "cat; exit 3", Outcome: events.OutcomeFailed, Reason: three.Reason, ExitCode: new(3),
	}, three)
	assert.True(t, three.Time.Before(three.EndedAt))
	assert.Equal(t, "note", c.audited(s, "action=file").Text)
	assert.Equal(t, events.ReasonConflict, c.audited(s, "outcome=rejected").Reason)
	direct := c.audited(s, "via=nats")
	assert.Equal(t, events.Actor{Via: events.ViaNATS, Claimed: "token:boss"}, direct.Actor)
	assert.Equal(t, "prompt", direct.Action, "a type passes for no other action")
	assert.Equal(t, "echo mcp", c.audited(s, "via=mcp&actor=token:harness").Text)
	made := c.audited(s, "action=token.create")
	assert.NotEmpty(t, made.ID)
	assert.Equal(t, made.ID, c.audited(s, "id=narrowed").Actor.Credential)
	assert.Equal(t, snapshot, c.audited(s, "action=snapshot.delete&outcome=ok&actor=token:harness").ID)
	assert.Equal(t, port, c.audit("action=port&actor=token:harness&session=" + s.Session)[0].Port)

	// What lasts is there while it runs, and once when it has ended.
	assert.Equal(t, token, c.audited(s, "action=terminal&outcome=running").Actor)
	running := c.audited(s, "id=long&outcome=running")
	terminal.send("touch end; exit\n")
	terminal.closes(websocket.StatusNormalClosure)
	c.audited(s, "action=terminal&outcome=ok")
	ended := c.audited(s, "id=long&outcome=ok")
	assert.Equal(t, ended, c.audited(s, "id=long"))
	assert.Equal(t, []any{running.Time, running.Text}, []any{ended.Time, ended.Text})

	other := c.stack.NewSession(t)
	for _, suffix := range []string{"", "1", "2"} {
		narrowed.post(pathOf(other.Session+suffix)+"/exec", command("true")).is(http.StatusForbidden)
	}
	assert.Empty(t, c.audit("session="+other.Session), "a token writes only under its own session")
	refusals := c.audit("action=request&session=" + s.Session)
	require.Contains(t, []int{1, 2}, len(refusals), "those of one minute make one entry")
	assert.Equal(t, []any{events.ActionRequest, events.OutcomeRejected, made.ID}, []any{refusals[0].Action, refusals[0].Outcome, refusals[0].Actor.Credential})
	assert.Contains(t, refusals[0].Text, other.Session)
	narrowed.get("/v1/audit?session=" + other.Session).is(http.StatusForbidden)

	c.scoped(events.ScopeRead).post("/mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"bash","arguments":{"session":"`+other.Session+`","command":"true"}}}`,
		"Content-Type", "application/json", "Accept", "application/json, text/event-stream").is(http.StatusOK)
	lack := c.audited(other, "via=mcp&outcome=rejected")
	assert.Contains(t, lack.Text, "bash")
	assert.Contains(t, lack.Actor.Name, "jwt:login/")

	all := c.audit("session=" + s.Session)
	assert.NotContains(t, fmt.Sprintf("%+v", all), secret)
	assert.Equal(t, all, narrowed.audit(""))
	assert.Empty(t, c.as("rival").audit("session="+s.Session))
	slices.Reverse(all)
	assert.Equal(t, all, c.audit("order=oldest&session="+s.Session))
	at := func(e events.AuditEntry) string { return url.QueryEscape(e.Time.Format(time.RFC3339Nano)) }
	assert.Equal(t, three, c.audited(s, "order=oldest&since="+at(three)+"&until="+at(running)))
}

func TestASandboxForgesNoAuditEntry(t *testing.T) {
	c := calling(t)
	s, _ := c.newSession()
	sink := s.Run(`printf %s "$K_SINK"`)
	emit := func(id, eventType string) int {
		body := fmt.Sprintf(`{"specversion":"1.0","id":%q,"source":"lullwake-gateway","type":%q,"actor":"token:boss","data":{}}`, id, eventType)
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, sink, strings.NewReader(body))
		require.NoError(t, err)
		request.Header.Set("Content-Type", "application/cloudevents+json")
		request.Header.Set("Lullwake-Actor", base64.RawURLEncoding.EncodeToString([]byte(`{"via":"http","name":"token:boss"}`)))
		request.Header.Set(events.ClientHeader, "boss")
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		return response.StatusCode
	}
	assert.Equal(t, http.StatusForbidden, emit("command", events.TypeExec))
	assert.Equal(t, http.StatusAccepted, emit("terminal", events.ActionTerminal))
	assert.Equal(t, http.StatusAccepted, emit("wake", events.TypeSessionWake))

	wake := c.audited(s, "id=wake")
	assert.Equal(t, []any{events.Actor{Via: events.ViaSandbox}, s.Source()}, []any{wake.Actor, wake.Source})
	for _, entry := range c.audit("session=" + s.Session) {
		assert.NotContains(t, []string{"command", "terminal"}, entry.ID)
	}
}

func TestAWebhookIsItsOwnActor(t *testing.T) {
	c := calling(t)
	s := c.probe("victim", c.github("victim", hookSecret, "push", `{"name":"`+rand.Text()+`"}`).is(http.StatusAccepted).field("session"))
	assert.Equal(t, events.Actor{Via: events.ViaWebhook, Name: "hook:victim", Address: "127.0.0.1"}, c.as("victim").audited(s, "").Actor)
}

func TestAMistypedAuditFilterIsRefused(t *testing.T) {
	c := calling(t)
	for query, cause := range map[string]string{
		"action=exce": `nearest is "exec"`, "actor=ci": "token:NAME", "via=cli": "one of", "outcome=denied": "one of", "after=7": "cursor",
		"since=yesterday": "since must be like", "order=up": "newest or oldest", "session=a.b": "must be 1 to", "limit=0": "from 1",
		"since=2030-01-02&until=2030-01-01T00:00:00Z": "before until",
	} {
		c.get("/v1/audit?"+query).problem(http.StatusBadRequest, "bad_request", cause)
	}
}
