package mcp

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lullwake/lullwake/pkg/client"
)

func post(h *Handler, scope Scope, connection, body string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(http.MethodPost, "/mcp", strings.NewReader(body))
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("Accept", "application/json, text/event-stream")
	r.Header.Set(connectionHeader, connection)
	w := httptest.NewRecorder()
	h.Serve(w, r, scope)
	return w
}

func TestOnlyItsCallerCancelsACall(t *testing.T) {
	h, scope := NewHandler(), Scope{Client: new(client.Client), Session: "mine"}
	call, cancel := context.WithCancel(t.Context())
	defer cancel()
	h.calls.Store(callName{scope, "connection", "1"}, cancel)

	const notification = `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`
	post(h, scope, "another", notification)
	post(h, scope, "connection", strings.Replace(notification, "1", "2", 1))
	post(h, Scope{Client: scope.Client, Session: "another"}, "connection", notification)
	post(h, Scope{Client: new(client.Client), Session: "mine"}, "connection", notification)
	assert.NoError(t, call.Err())
	assert.Equal(t, http.StatusAccepted, post(h, scope, "connection", notification).Code)
	assert.Error(t, call.Err())
}

func TestUnusableRequests(t *testing.T) {
	h := NewHandler()
	assert.Equal(t, http.StatusRequestEntityTooLarge, post(h, Scope{}, "", strings.Repeat(" ", MaxRequestSize+1)).Code)
	assert.Equal(t, http.StatusBadRequest, post(h, Scope{}, "", "{").Code)
}
