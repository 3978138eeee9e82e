package gateway

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCORSIsForNamedOriginsAndTheAPIAlone(t *testing.T) {
	const origin, allowed = "https://app.example", "Access-Control-Allow-Origin"
	c, _ := callingReplica(t, "--cors-origins=http://localhost:3000,HTTPS://App.example:443/")
	path := c.openSession()
	preflight := func(c caller, path, origin string) reply {
		response, err := direct.Do(c.with("").request(http.MethodOptions, path, nil,
			"Origin", origin, "Access-Control-Request-Method", "POST", "Access-Control-Request-Headers", "authorization,idempotency-key"))
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		return reply{t, response.StatusCode, response.Header, ""}
	}
	asked := preflight(c, path+"/exec", origin)
	assert.Equal(t, http.StatusNoContent, asked.status)
	assert.Equal(t, []string{origin, "authorization,idempotency-key"}, []string{asked.header.Get(allowed), asked.header.Get("Access-Control-Allow-Headers")})

	for _, got := range []reply{c.post(path+"/exec", command("true"), "Origin", origin), c.with("wrong").get(path, "Origin", origin)} {
		assert.Equal(t, []string{origin, "Origin", ""}, []string{got.header.Get(allowed), got.header.Get("Vary"), got.header.Get("Access-Control-Allow-Credentials")})
		assert.Contains(t, got.header.Get("Access-Control-Expose-Headers"), "Retry-After")
	}

	app := c.newApp(path, func(http.ResponseWriter, *http.Request) {})
	for name, got := range map[string]reply{
		"another origin": c.get(path, "Origin", "https://app.example.org"),
		"by default":     callerOf(t, c.stack).get(path, "Origin", origin),
		"the dashboard":  c.get("/", "Origin", origin),
		"a port":         c.get(app.path+"/", "Origin", origin).is(http.StatusOK),
		"a port's host":  app.see("/v1/token", "Origin", origin),
	} {
		assert.Empty(t, got.header.Get(allowed), name)
	}
	assert.Empty(t, preflight(c, app.path, origin).header.Get(allowed))
	for _, refused := range []reply{preflight(c, path+"/exec", "https://other.example"), preflight(callerOf(t, c.stack), path+"/exec", origin)} {
		assert.Equal(t, []any{http.StatusForbidden, ""}, []any{refused.status, refused.header.Get(allowed)})
	}
}
