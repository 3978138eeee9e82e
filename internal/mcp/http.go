package mcp

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/lullwake/lullwake/pkg/events"
)

// MaxRequestSize is the most bytes in the body of a request.
const MaxRequestSize = 4 << 20

const (
	connectionHeader = "Mcp-Session-Id"
	versionHeader    = "Mcp-Protocol-Version"
)

// Handler serves streamable HTTP. It keeps nothing between requests, so any replica can take any.
type Handler struct {
	whole, narrowed http.Handler
	origins         http.CrossOriginProtection
	calls           sync.Map // from callName to context.CancelFunc, while the call lasts
}

// A callName is how a client names a call that it wants cancelled. Clients all count their
// requests from the start, so each is given a random connection id, which is stored nowhere.
type callName struct {
	reaches             events.Address
	lacks               events.Scopes
	connection, request string
}

func (s Scope) nameCall(connection string, id json.RawMessage) callName {
	return callName{s.Client.Session(s.Session).Address(), s.Lacks, connection, string(id)}
}

// NewHandler makes a handler for any number of callers.
func NewHandler() *Handler {
	over := func(s server) http.Handler {
		return sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return s.Server }, &sdk.StreamableHTTPOptions{
			Stateless:           true,
			MaxRequestBodyBytes: MaxRequestSize,
			// Callers hold a token, which a rebound page does not, and may come by a proxy on loopback.
			DisableLocalhostProtection: true,
		})
	}
	return &Handler{whole: over(newServer(false)), narrowed: over(newServer(true))}
}

// Serve answers a request whose sender has been shown to hold scope.
func (h *Handler) Serve(w http.ResponseWriter, r *http.Request, scope Scope) {
	// The check would let any GET pass.
	if h.origins.Check(&http.Request{Method: http.MethodPost, Host: r.Host, URL: r.URL, Header: r.Header}) != nil {
		http.Error(w, "a page from another origin may not use this endpoint", http.StatusForbidden)
		return
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, MaxRequestSize))
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		http.Error(w, fmt.Sprintf("the request is over the limit of %d bytes", tooLarge.Limit), http.StatusRequestEntityTooLarge)
		return
	} else if err != nil {
		http.Error(w, "read the request: "+err.Error(), http.StatusBadRequest)
		return
	}
	ctx, cancel := callContext(r)
	defer cancel()

	var message struct {
		ID     json.RawMessage `json:"id"`
		Method string          `json:"method"`
		Params struct {
			RequestID json.RawMessage `json:"requestId"`
		} `json:"params"`
	}
	_ = json.Unmarshal(body, &message) // The SDK says what is wrong with it.
	switch connection := r.Header.Get(connectionHeader); {
	case message.Method == "initialize":
		w.Header().Set(connectionHeader, rand.Text())
	case connection == "":
	case message.Method == "tools/call":
		name := scope.nameCall(connection, message.ID)
		h.calls.Store(name, cancel)
		defer h.calls.Delete(name)
	case message.Method == "notifications/cancelled":
		// The SDK's stateless mode would look for the call only within this request.
		if stop, ok := h.calls.Load(scope.nameCall(connection, message.Params.RequestID)); ok {
			stop.(context.CancelFunc)()
		}
	}

	stream := &eventStream{ResponseWriter: w}
	defer stream.end()
	r = r.WithContext(withCaller(ctx, scope, stream.comment))
	r.Body = io.NopCloser(bytes.NewReader(body))
	if scope.Session != "" {
		h.narrowed.ServeHTTP(stream, r)
	} else {
		h.whole.ServeHTTP(stream, r)
	}
}
