package auth

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/pkg/events"
)

// clockSkew is how far an issuer's clock may run ahead. Expiry gets no such allowance.
const clockSkew = time.Minute

// maxSubject bounds what a narrowed token has to carry.
const maxSubject = 160

var publicAlgorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

func (a *Authority) verifyJWT(ctx context.Context, text string) (Grant, error) {
	// Until the signature is checked, the claims only choose the issuer whose keys will check it.
	var claims jwt.Claims
	var all map[string]any
	token, err := jwt.ParseSigned(text, publicAlgorithms)
	if err != nil || token.UnsafeClaimsWithoutVerification(&claims, &all) != nil {
		return Grant{}, refuse("the token is not a JWT signed with a public-key algorithm")
	}
	issuer, ok := a.catalog.Issuer(claims.Issuer)
	if !ok {
		return Grant{}, refuse("the token's issuer %.200q is not known", claims.Issuer)
	}
	header := token.Headers[0]
	if !slices.Contains(issuer.Algorithms, header.Algorithm) {
		return Grant{}, refuse("the token is signed with %s, and its issuer uses %s", header.Algorithm, strings.Join(issuer.Algorithms, ", "))
	}
	source := keySource{url: issuer.JWKSURL}
	if issuer.KeyFile != "" {
		source.file = a.catalog.Path(issuer.KeyFile)
	}
	signed, err := a.anyKey(ctx, source, func(key jose.JSONWebKey) bool {
		return (key.KeyID == "" || header.KeyID == "" || key.KeyID == header.KeyID) &&
			(key.Algorithm == "" || key.Algorithm == header.Algorithm) && token.Claims(key.Key) == nil
	})
	switch {
	case err != nil:
		return Grant{}, err
	case !signed:
		return Grant{}, refuse("the token's signature fits none of its issuer's keys")
	case !claims.Audience.Contains(issuer.Audience):
		return Grant{}, refuse("the token is not for the audience %q", issuer.Audience)
	case claims.Expiry == nil || claims.Expiry.Time().IsZero():
		return Grant{}, refuse("the token has no expiry")
	case claims.NotBefore != nil && time.Until(claims.NotBefore.Time()) > clockSkew:
		return Grant{}, refuse("the token is not valid yet")
	}
	return grantOf(issuer, all, claims.Expiry.Time().UTC())
}

// isOwnJWT goes by the audience too, since an app may have its users log in at the same issuer.
func (a *Authority) isOwnJWT(text string) bool {
	var claims jwt.Claims
	token, err := jwt.ParseSigned(text, publicAlgorithms)
	if err != nil || token.UnsafeClaimsWithoutVerification(&claims) != nil {
		return false
	}
	issuer, ok := a.catalog.Issuer(claims.Issuer)
	return ok && claims.Audience.Contains(issuer.Audience)
}

func grantOf(issuer catalog.Issuer, claims map[string]any, expires time.Time) (Grant, error) {
	g := Grant{Expires: expires, issuer: issuer.Issuer}
	subject, _ := claims["sub"].(string)
	g.subject = strings.ToValidUTF8(subject[:min(len(subject), maxSubject)], "")
	if g.Tenant, _ = claims[issuer.TenantClaim].(string); g.Tenant == "" {
		return g, refuse("the token names no tenant in its claim %q", issuer.TenantClaim)
	}
	// A claim that is there but unusable must not widen the token to every session.
	if session, narrowed := claims[issuer.SessionClaim]; narrowed {
		g.Session, _ = session.(string)
		if (events.Address{Tenant: catalog.DefaultName, Session: g.Session}).Validate() != nil {
			return g, refuse("the token's claim %q is not the name of a session", issuer.SessionClaim)
		}
	}
	name := cmp.Or(issuer.ScopesClaim, "scopes")
	// An issuer may leave the claim out when it grants nothing, so one that the operator has named must be there.
	if claim, there := claims[name]; !there && issuer.ScopesClaim == "" {
		g.Scopes = events.AllScopes
	} else if g.Scopes = scopesIn(claim); g.Scopes == 0 {
		return g, refuse("the token's claim %q names none of the scopes %s", name, events.AllScopes)
	}
	return g, nil
}

// scopesIn reads a list, or OAuth's text with spaces. It passes over other services' scopes, such as openid.
func scopesIn(claim any) (scopes events.Scopes) {
	names, _ := claim.([]any)
	if text, ok := claim.(string); ok {
		for name := range strings.FieldsSeq(text) {
			names = append(names, name)
		}
	}
	for _, name := range names {
		text, _ := name.(string)
		if scope, err := events.ParseScopes(text); err == nil {
			scopes |= scope
		}
	}
	return scopes
}
