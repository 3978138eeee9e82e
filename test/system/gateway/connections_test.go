package gateway

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestStrangersMakeWayForCallers(t *testing.T) {
	c, _ := callingReplica(t, "--client-timeout=1h")
	s, path := c.newSession()
	stream := c.stream(path + "/events?kind=output")
	hook := func(length int) string {
		return fmt.Sprintf("POST /v1/hooks/github HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n", length+1) + strings.Repeat("a", length)
	}
	for name, flood := range map[string]struct {
		count int
		sent  string
	}{
		"silent":         {4500, ""},
		"headers":        {100, "GET / HTTP/1.1\r\nX: " + strings.Repeat("a", 120<<10)},
		"webhooks":       {100, hook(250 << 10)},
		"large webhooks": {8, hook(10 << 20)},
	} {
		var conns []*rawConn
		for range flood.count {
			conn := c.dial()
			_, _ = conn.Write([]byte(flood.sent)) // It may have had to make way already.
			conns = append(conns, conn)
		}
		conns[0].awaitHangUp()
		c.get("/v1/token").is(http.StatusOK)
		c.github("github", hookSecret, "ping", fmt.Sprintf(`{"zen":%q}`, strings.Repeat("a", 1<<20))).is(http.StatusOK)
		s.Run("echo " + name)
		stream.until(name)
		for _, conn := range conns {
			conn.Close()
		}
	}
}

func TestATenantGetsHalfOfTheConnections(t *testing.T) {
	c, _ := callingReplica(t, "--connections=4", "--streams=2")
	for range 2 {
		c.stream("/v1/states")
	}
	c.get("/v1/token").problem(http.StatusTooManyRequests, "too_many_connections", "4 requests")
	last := c.as("rival").stream("/v1/states")
	c.as("victim").stream("/v1/states")
	c.as("small").get("/v1/token").problem(http.StatusTooManyRequests, "too_many_connections", "4 requests")
	c.get("/readyz").is(http.StatusOK)

	assert.NoError(t, last.response.Body.Close())
	c.stack.NewSession(t).Await("a free place", func() bool { return c.as("small").get("/v1/token").status == http.StatusOK })
}

func TestOneSessionsTokensGetHalfOfTheTenantsConnections(t *testing.T) {
	c, _ := callingReplica(t, "--connections=4", "--streams=2")
	narrowed := c.narrowed("greedy")
	narrowed.stream("/v1/states")
	narrowed.get("/v1/token").problem(http.StatusTooManyRequests, "too_many_connections", "session")
	c.stack.NewSession(t).Await("the tenant's other place", func() bool { return c.get("/v1/token").status == http.StatusOK })
}
