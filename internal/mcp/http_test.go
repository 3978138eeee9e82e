package mcp

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/testkit/natstest"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

func post(h *Handler, scope Scope, connection, body string, header ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(http.MethodPost, "/mcp", strings.NewReader(body))
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("Accept", "application/json, text/event-stream")
	r.Header.Set(connectionHeader, connection)
	for pair := range slices.Chunk(header, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	w := httptest.NewRecorder()
	h.Serve(w, r, scope)
	return w
}

func TestOnlyItsCallerCancelsACall(t *testing.T) {
	url := natstest.Start(t, "").ClientURL()
	connect := func(tenant string) *client.Client {
		c, err := client.Connect(url, tenant)
		require.NoError(t, err)
		t.Cleanup(c.Close)
		return c
	}
	h, scope := NewHandler(), Scope{Client: connect("acme"), Session: "mine"}
	call, cancel := context.WithCancel(t.Context())
	defer cancel()
	h.calls.Store(scope.nameCall("connection", json.RawMessage("1")), cancel)

	const notification = `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`
	post(h, scope, "another", notification)
	post(h, scope, "connection", strings.Replace(notification, "1", "2", 1))
	post(h, Scope{Client: scope.Client, Session: "another"}, "connection", notification)
	post(h, Scope{Client: connect("another"), Session: "mine"}, "connection", notification)
	post(h, Scope{Client: scope.Client, Session: "mine", Lacks: events.AllScopes}, "connection", notification)
	assert.NoError(t, call.Err())
	assert.Equal(t, http.StatusAccepted, post(h, scope, "connection", notification).Code)
	assert.Error(t, call.Err())
}

func TestUnusableRequests(t *testing.T) {
	h := NewHandler()
	assert.Equal(t, http.StatusRequestEntityTooLarge, post(h, Scope{}, "", strings.Repeat(" ", MaxRequestSize+1)).Code)
	assert.Equal(t, http.StatusBadRequest, post(h, Scope{}, "", "{").Code)
}

func TestOtherOriginsAreRefused(t *testing.T) {
	h := NewHandler()
	for origin, want := range map[string]int{"": 200, "http://example.com": 200, "http://other.example": 403, "http://example.com:81": 403, "null": 403} {
		assert.Equal(t, want, post(h, Scope{}, "", `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`, "Origin", origin).Code, origin)
	}
}

func TestHints(t *testing.T) {
	_, event, _ := strings.Cut(post(NewHandler(), Scope{}, "", `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`).Body.String(), "data:")
	var listed struct{ Result sdk.ListToolsResult }
	require.NoError(t, json.Unmarshal([]byte(event), &listed))
	var harmless []string
	for _, tool := range listed.Result.Tools {
		if hints := tool.Annotations; hints.ReadOnlyHint || !*hints.DestructiveHint {
			harmless = append(harmless, tool.Name)
		}
	}
	assert.ElementsMatch(t, []string{"list", "output", "processes", "read", "session_list", "session_status", "snapshot", "snapshot_list"}, harmless)
}
