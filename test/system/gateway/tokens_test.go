package gateway

import (
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/test/harness"
)

// besideProfileFile writes a file that the profile file names.
func (c caller) besideProfileFile(name, content string) {
	c.t.Helper()
	require.NoError(c.t, os.WriteFile(filepath.Join(filepath.Dir(c.stack.ConfigFile), name), []byte(content), 0o600))
}

var (
	loginKey        = ed25519.NewKeyFromSeed([]byte(rand.Text() + rand.Text())[:ed25519.SeedSize])
	publishLoginKey sync.Once
)

// jwt returns a caller with a token from the issuer login, good for an hour unless claims differ.
func (c caller) jwt(claims object) caller {
	c.t.Helper()
	publishLoginKey.Do(func() {
		der, err := x509.MarshalPKIXPublicKey(loginKey.Public())
		require.NoError(c.t, err)
		c.besideProfileFile("login.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})))
	})
	for name, value := range (object{"iss": "login", "aud": "lullwake", "exp": time.Now().Add(time.Hour).Unix()}) {
		if claims[name] == nil {
			claims[name] = value
		}
	}
	payload, err := json.Marshal(claims)
	require.NoError(c.t, err)
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode([]byte(`{"alg":"EdDSA"}`)) + "." + encode(payload)
	return c.with(signed + "." + encode(ed25519.Sign(loginKey, []byte(signed))))
}

func TestEveryRouteThatIsNotPublicNeedsAToken(t *testing.T) {
	c := calling(t)
	for pattern, public := range routes {
		if public {
			continue
		}
		method, path := split(pattern)
		method, path = cmp.Or(strings.ToUpper(method), http.MethodPost), wildcard.ReplaceAllString(path, "1")
		for _, header := range []string{"", "Bearer", "Bearer wrong", "Basic " + c.token, "Bearer " + catalog.HashToken(c.token)} {
			refusal := c.do(method, path, "", "Authorization", header).problem(http.StatusUnauthorized, "unauthorized", "token")
			assert.Equal(t, "Bearer", refusal.header.Get("WWW-Authenticate"))
		}
	}
}

func TestTokenIsAddedAndRevokedByEditingTheFile(t *testing.T) {
	c := calling(t)
	printed, err := exec.Command(harness.Binary(t, "lullwake"), "token", "--scopes", "files,read", "-o", "json").Output()
	require.NoError(t, err)
	var made struct {
		Token, SHA256 string
		Scopes        []string
	}
	require.NoError(t, json.Unmarshal(printed, &made))
	s, path := c.newSession()
	holder := c.with(made.Token)

	c.stack.SetConfig(strings.Replace(profileFile, "default: {", fmt.Sprintf("default: {tokens: {ci: {sha256: %q, scopes: [%s]}}, ", made.SHA256, strings.Join(made.Scopes, ", ")), 1))
	s.Await("the new token", func() bool { return holder.get("/v1/token").status == http.StatusOK })
	assert.JSONEq(t, `{"tenant":"default","scopes":["read","files"]}`, holder.get("/v1/token").body)
	narrowed := holder.narrowed(s.Session)
	streams := []*stream{holder.stream("/v1/states"), narrowed.stream(path + "/events")}

	c.stack.SetConfig(profileFile)
	for _, open := range streams {
		open.rest()
	}
	holder.get("/v1/token").problem(http.StatusUnauthorized, "unauthorized", "not known")
	narrowed.get("/v1/token").problem(http.StatusUnauthorized, "unauthorized", "revoked")
	assert.NotContains(t, c.stack.Gateway.Log(), made.Token)
}

func TestNarrowedTokens(t *testing.T) {
	replica, _ := callingReplica(t)
	c := callerOf(t, replica.stack)
	s, path := c.newSession()
	narrowed := c.narrowed(s.Session)
	grant := replica.with(narrowed.token).get("/v1/token").is(http.StatusOK)
	assert.Equal(t, []string{"default", s.Session}, []string{grant.field("tenant"), grant.field("session")})
	assert.Equal(t, "hi\n", stdout(narrowed.postEvent(path+"/events"+patiently, "1", "exec", command("echo hi")).result()))

	// It cannot renew itself.
	assert.Equal(t, grant.field("expiresAt"), narrowed.post("/v1/tokens", `{"ttl":"7d"}`).is(http.StatusOK).field("expiresAt"))

	brief := c.with(c.post("/v1/tokens", fmt.Sprintf(`{"session":%q,"ttl":"3s"}`, s.Session)).is(http.StatusOK).field("token"))
	if open, _ := brief.tryStream(path + "/events"); open != nil { // On a slow machine it has expired already.
		open.rest()
	}
	brief.get(path).problem(http.StatusUnauthorized, "unauthorized", "expired")

	for body, cause := range map[string]string{
		`{}`: "session", `{"sesion":"a"}`: "unknown field", `{"session":"a","ttl":0}`: "ttl", `{"session":"a","ttl":"8d"}`: "ttl", `{"session":"a"}{}`: "one JSON object",
	} {
		c.post("/v1/tokens", body).problem(http.StatusBadRequest, "bad_request", cause)
	}
}

func TestJWTs(t *testing.T) {
	c := calling(t)
	s, path := c.newSession()
	holder := c.jwt(object{"tenant": "default", "session": s.Session})
	assert.Equal(t, "hi\n", stdout(holder.postEvent(path+"/events"+patiently, "1", "exec", command("echo hi")).result()))
	holder.get(pathOf("other")).problem(http.StatusForbidden, "forbidden", s.Session)
	holder.narrowed(s.Session).get(path).is(http.StatusOK)

	c.jwt(object{"tenant": "listed"}).get(path).problem(http.StatusUnauthorized, "unauthorized", "may not speak for")
	c.jwt(object{"tenant": "default", "exp": time.Now().Unix() - 1}).get(path).problem(http.StatusUnauthorized, "unauthorized", "expired")
}
