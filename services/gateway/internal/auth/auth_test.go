package auth

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/pkg/events"
)

func authority(t *testing.T, file string, secrets ...string) *Authority {
	t.Helper()
	catalog, err := catalog.Parse([]byte(file), catalog.DefaultProfile())
	require.NoError(t, err)
	return New(catalog, nil, secrets)
}

func refusal(t *testing.T, a *Authority, token string) string {
	t.Helper()
	_, err := a.Verify(t.Context(), token)
	require.Error(t, err)
	return err.Error()
}

func granted(t *testing.T, a *Authority, token string) Grant {
	t.Helper()
	g, err := a.Verify(t.Context(), token)
	require.NoError(t, err)
	return g
}

// listing is a file in which a tenant has the token "root", with more keys.
func listing(tenant, more string) string {
	return fmt.Sprintf("tenants: {%s: {tokens: {root: {sha256: %s, %s}}}}", tenant, catalog.HashToken("root"), more)
}

func TestListedTokens(t *testing.T) {
	g := granted(t, authority(t, listing("t", "session: s, expires: 2200-01-02")), "root")
	assert.Equal(t, Grant{Tenant: "t", Session: "s", Expires: time.Date(2200, 1, 2, 0, 0, 0, 0, time.UTC), Scopes: events.AllScopes, hash: catalog.HashToken("root")}, g)
	assert.Equal(t, "the token expired at 2020-01-02T01:00:00Z", refusal(t, authority(t, listing("t", "expires: '2020-01-02T03:00:00+02:00'")), "root"))
}

func TestSealedTokenLastsOnlyAsItsRootAndSecretDo(t *testing.T) {
	a := authority(t, listing("t", ""), "old")
	token, err := a.Seal(Bearer, granted(t, a, "root").Narrow("s", time.Hour))
	require.NoError(t, err)
	assert.Equal(t, "s", granted(t, authority(t, listing("t", ""), "new", "old"), token).Session)
	assert.Contains(t, refusal(t, authority(t, listing("t", ""), "new"), token), "not signed with this gateway's key")

	for file, cause := range map[string]string{
		"tenants: {t: {}}":                  "revoked",
		listing("moved", ""):                "revoked",
		listing("t", "session: other"):      "revoked",
		listing("t", "expires: 2020-01-02"): "expired",
	} {
		assert.Contains(t, refusal(t, authority(t, file, "old"), token), cause, file)
	}

	parts := strings.Split(token, ".")
	claims, err := base64.RawURLEncoding.DecodeString(parts[1])
	require.NoError(t, err)
	parts[1] = base64.RawURLEncoding.EncodeToString([]byte(strings.Replace(string(claims), `"session":"s"`, `"session":""`, 1)))
	assert.Contains(t, refusal(t, a, strings.Join(parts, ".")), "not signed")
}

func TestAConcealedGrantOpensAndShowsNothing(t *testing.T) {
	a := authority(t, listing("t", ""), "old")
	grant := granted(t, a, "root").Narrow("merger-plans", time.Hour)
	credential, err := a.Conceal("link", grant)
	require.NoError(t, err)
	for part := range strings.SplitSeq(strings.TrimPrefix(credential, sealedPrefix), ".") {
		decoded, err := base64.RawURLEncoding.DecodeString(part)
		require.NoError(t, err)
		assert.NotContains(t, string(decoded), grant.Session)
	}
	opened, err := authority(t, listing("t", ""), "new", "old").Open("link", credential)
	require.NoError(t, err)
	assert.Equal(t, grant, opened)
	_, err = authority(t, listing("t", ""), "new").Open("link", credential)
	assert.Error(t, err)
	assert.Contains(t, refusal(t, a, credential), "another use")
}

func TestAGrantForLifeEndsByRevocationAlone(t *testing.T) {
	a, lapsed := authority(t, listing("t", "expires: 2200-01-02"), "key"), authority(t, listing("t", "expires: 2020-01-02"), "key")
	root := granted(t, a, "root")
	token, err := a.Seal(Bearer, root.ForLife("s"))
	require.NoError(t, err)
	g := granted(t, lapsed, token)
	assert.Equal(t, "s", g.Session)
	assert.True(t, g.Expires.IsZero())
	assert.Contains(t, refusal(t, authority(t, "tenants: {t: {}}", "key"), token), "revoked")

	token, err = a.Seal(Bearer, root.Narrow("s", -time.Hour).ForLife("s"))
	require.NoError(t, err)
	assert.Contains(t, refusal(t, a, token), "expired", "a loan of one session cannot be made longer")
}

// issuer publishes its keys on loopback.
type issuer struct {
	*Authority
	t *testing.T
	// published is nil while the issuer is down.
	published atomic.Pointer[jose.JSONWebKeySet]
	fetches   atomic.Int32
}

func newIssuer(t *testing.T) *issuer {
	i := &issuer{t: t}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		i.fetches.Add(1)
		if set := i.published.Load(); set != nil {
			assert.NoError(t, json.NewEncoder(w).Encode(set))
		} else {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	t.Cleanup(server.Close)
	i.Authority = authority(t, fmt.Sprintf(`
tenants: {acme: {}, other: {}}
issuers: {i: {issuer: login, audience: us, algorithms: [ES256, RS256], jwksUrl: %q, tenants: acme, tenantClaim: org}}`, server.URL))
	return i
}

func newKey(t *testing.T) jose.JSONWebKey {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	return jose.JSONWebKey{Key: key, KeyID: rand.Text()}
}

func (i *issuer) publish(keys ...jose.JSONWebKey) {
	var set jose.JSONWebKeySet
	for _, key := range keys {
		set.Keys = append(set.Keys, key.Public())
	}
	i.published.Store(&set)
}

// sign makes a good token, but for changes. A nil takes a claim out.
func (i *issuer) sign(algorithm jose.SignatureAlgorithm, key any, changes map[string]any) string {
	claims := map[string]any{"iss": "login", "aud": []string{"them", "us"}, "org": "acme", "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, v any) bool { return v == nil })
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: key}, nil)
	require.NoError(i.t, err)
	token, err := jwt.Signed(signer).Claims(claims).Serialize()
	require.NoError(i.t, err)
	return token
}

// age makes what is known of the keys older, or with a negative duration newer.
func (i *issuer) age(by time.Duration) {
	for _, set := range i.keySets.Range {
		set := set.(*keySet)
		set.read, set.tried = set.read.Add(-by), set.tried.Add(-by)
	}
}

func TestJWTClaims(t *testing.T) {
	i, key := newIssuer(t), newKey(t)
	i.publish(key)
	g := granted(t, i.Authority, i.sign(jose.ES256, key, map[string]any{"session": "s", "nbf": time.Now().Add(30 * time.Second).Unix()}))
	assert.Equal(t, []string{"acme", "s"}, []string{g.Tenant, g.Session})

	for _, bad := range []struct {
		claim string
		value any
		cause string
	}{
		{"iss", "stranger", "is not known"}, {"iss", nil, "is not known"},
		{"aud", "them", "audience"}, {"aud", nil, "audience"},
		{"exp", nil, "no expiry"}, {"exp", 0, "expired"}, {"exp", time.Time{}.Unix(), "no expiry"}, {"exp", time.Now().Unix() - 1, "expired"},
		{"nbf", time.Now().Add(time.Hour).Unix(), "not valid yet"},
		{"org", "other", "may not speak for"}, {"org", nil, "no tenant"}, {"org", []string{"acme"}, "no tenant"},
		{"session", "", "not the name"}, {"session", "*", "not the name"}, {"session", 7, "not the name"},
	} {
		assert.Contains(t, refusal(t, i.Authority, i.sign(jose.ES256, key, map[string]any{bad.claim: bad.value})), bad.cause, "%v", bad)
	}
}

func TestJWTSignatures(t *testing.T) {
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	i, key, stranger := newIssuer(t), newKey(t), newKey(t)
	i.publish(key, jose.JSONWebKey{Key: private})
	good := i.sign(jose.RS256, private, nil)
	assert.Equal(t, "acme", granted(t, i.Authority, good).Tenant)

	stranger.KeyID = key.KeyID
	unsigned := base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + strings.Split(good, ".")[1] + "."
	for token, cause := range map[string]string{
		i.sign(jose.ES256, stranger, nil):          "fits none",
		i.sign(jose.PS256, private, nil):           "its issuer uses ES256, RS256",
		i.sign(jose.HS256, private.N.Bytes(), nil): "public-key algorithm",
		unsigned: "public-key algorithm",
	} {
		assert.Contains(t, refusal(t, i.Authority, token), cause)
	}
}

func TestKeysRotateAndOutlastAShortOutage(t *testing.T) {
	i, old, renewed := newIssuer(t), newKey(t), newKey(t)
	byOld, byRenewed := i.sign(jose.ES256, old, nil), i.sign(jose.ES256, renewed, nil)
	i.publish(old)
	granted(t, i.Authority, byOld)

	i.publish(renewed)
	i.age(-time.Hour)
	assert.Contains(t, refusal(t, i.Authority, byRenewed), "fits none")
	assert.EqualValues(t, 1, i.fetches.Load(), "each unknown key costs the issuer a request")
	i.age(time.Hour + keysRetry)
	granted(t, i.Authority, byRenewed)
	assert.Contains(t, refusal(t, i.Authority, byOld), "fits none")

	i.published.Store(nil)
	i.age(keysFresh)
	granted(t, i.Authority, byRenewed)
	i.age(keysStale)
	assert.Contains(t, refusal(t, i.Authority, byRenewed), "cannot be read")

	// A key that is withdrawn stops working though no other has been seen.
	i.publish(renewed)
	i.age(keysRetry)
	granted(t, i.Authority, byRenewed)
	i.publish(old)
	i.age(keysFresh)
	assert.Contains(t, refusal(t, i.Authority, byRenewed), "fits none")
}
