package auth

import (
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/pkg/events"
)

func TestAListedTokensScopesAreNeverAllByMistake(t *testing.T) {
	assert.Equal(t, events.ScopeRead, granted(t, authority(t, listing("t", "scopes: read")), "root").Scopes)
	for _, bad := range []string{"scopes: []", "scopes: ", "scopes: null", "scopes: ''", "scopes: [read, exce]", "scopes: {}", "scope: read"} {
		_, err := catalog.Parse([]byte(listing("t", bad)), catalog.DefaultProfile())
		assert.ErrorContains(t, err, "scope", bad)
	}
}

func TestASealedTokenLosesScopesWithItsRootAndGainsNone(t *testing.T) {
	a := authority(t, listing("t", "scopes: [read, exec]"), "secret")
	root := granted(t, a, "root")
	token, err := a.Seal(Bearer, root.Narrow("s", time.Hour))
	require.NoError(t, err)
	assert.Equal(t, root.Scopes, granted(t, authority(t, listing("t", ""), "secret"), token).Scopes)
	assert.Contains(t, refusal(t, authority(t, listing("t", "scopes: files"), "secret"), token), "lost a scope")

	reduced := authority(t, listing("t", "scopes: [read, files]"), "secret")
	assert.Equal(t, events.ScopeRead, granted(t, reduced, token).Scopes)
	underWay, stop := reduced.While(t.Context(), root)
	defer stop()
	<-underWay.Done()

	root.Scopes = 0
	_, err = a.Seal(Bearer, root)
	assert.Error(t, err)
}

func TestAJWTsScopes(t *testing.T) {
	i, key := newIssuer(t), newKey(t)
	i.publish(key)
	with := func(claim any) string { return i.sign(jose.ES256, key, map[string]any{"scopes": claim}) }
	assert.Equal(t, events.AllScopes, granted(t, i.Authority, with(nil)).Scopes)
	for _, claim := range []any{[]string{"read", "ports"}, "openid ports read", []any{"read", 7, "ports", "exce"}} {
		assert.Equal(t, events.ScopeRead|events.ScopePorts, granted(t, i.Authority, with(claim)).Scopes, "%v", claim)
	}
	for _, claim := range []any{[]string{}, "", "exce", "*", true, map[string]bool{"read": true}, (*string)(nil)} {
		assert.Contains(t, refusal(t, i.Authority, with(claim)), "names none", "%v", claim)
	}

	_, err := grantOf(catalog.Issuer{TenantClaim: "org", ScopesClaim: "scope"}, map[string]any{"org": "acme"}, time.Now())
	assert.ErrorContains(t, err, `"scope" names none`)
}
