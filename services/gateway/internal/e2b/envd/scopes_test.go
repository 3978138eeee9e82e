package envd

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/e2b"
)

func TestEveryRouteRefusesATokenWithoutItsScope(t *testing.T) {
	server := New(Config{})
	for _, route := range routes() {
		if route.pattern == "GET /health" || route.pattern == "/" {
			continue
		}
		method, path, _ := strings.Cut(route.pattern, " ")
		needed := events.ScopeExec
		if strings.HasPrefix(path, "/files") {
			needed = events.ScopeFiles
		}
		box := e2b.Box{Scopes: events.AllScopes &^ needed, Explain: func(err error) error { return err }}
		err := server.Serve(httptest.NewRecorder(), httptest.NewRequest(method, path, nil), box)
		assert.ErrorContains(t, err, "needs the scope "+needed.String(), route.pattern)
	}
}
