// Package auth turns a bearer token into what it may reach. It stores nothing: a token is listed
// in the profile file, or signed by an issuer that is, or sealed by the gateway from one of those.
package auth

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

// Grant is what a credential allows.
type Grant struct {
	Tenant string `json:"tenant"`
	// Session, if set, is the only session that it reaches.
	Session string `json:"session,omitempty"`
	// Expires is zero for never.
	Expires time.Time     `json:"expiresAt,omitzero"`
	Scopes  events.Scopes `json:"scopes"`

	// It lasts only while the profile file has the token or the issuer that it goes back to.
	hash, issuer string
	// subject is that of the JWT that it goes back to.
	subject string
	// lasting says that it outlives that token's expiry.
	lasting bool
}

// Reaches reports whether the grant covers one of its tenant's sessions.
func (g Grant) Reaches(session string) bool { return g.Session == "" || g.Session == session }

// Narrow returns the grant for one session that it reaches, for at most ttl.
func (g Grant) Narrow(session string, ttl time.Duration) Grant {
	g.Session = session
	if end := time.Now().Add(ttl); g.Expires.IsZero() || end.Before(g.Expires) {
		g.Expires = end
	}
	g.Expires = g.Expires.UTC().Truncate(time.Second)
	return g
}

// ForLife returns the grant for one session that it reaches, for a credential that ends with the
// session. It does not expire, unless g was itself for that session alone, which lends it for a time.
func (g Grant) ForLife(session string) Grant {
	if g.Session == "" {
		g.Session, g.Expires, g.lasting = session, time.Time{}, true
	}
	return g
}

// Authority judges credentials. It is safe for concurrent use.
type Authority struct {
	catalog *catalog.Catalog
	// fixed are tokens beside those of the file, by hash.
	fixed   map[string]catalog.Token
	keys    [][]byte
	keySets sync.Map // keySource to *keySet
}

// New returns an authority for the file's tokens and for fixed, which maps more tokens to their
// tenants. The first of secrets seals, and any of them opens.
func New(tenants *catalog.Catalog, fixed map[string]string, secrets []string) *Authority {
	a := &Authority{catalog: tenants, fixed: map[string]catalog.Token{}}
	for token, tenant := range fixed {
		a.fixed[catalog.HashToken(token)] = catalog.Token{Name: "dev", Tenant: tenant, Scopes: events.AllScopes}
	}
	for _, secret := range secrets {
		a.keys = append(a.keys, sealingKey(secret))
	}
	return a
}

// Verify returns what a bearer token allows.
func (a *Authority) Verify(ctx context.Context, token string) (g Grant, err error) {
	hash := catalog.HashToken(token)
	// The time that a look-up takes can tell of a hash at most, which leads back to no token.
	switch listed, ok := a.listed(hash); {
	case ok:
		g = Grant{Tenant: listed.Tenant, Session: listed.Session, Expires: listed.Expires, Scopes: listed.Scopes, hash: hash}
	case strings.HasPrefix(token, sealedPrefix):
		g, err = a.Open(Bearer, token)
	case strings.Count(token, ".") == 2:
		g, err = a.verifyJWT(ctx, token)
	default:
		err = refuse("the token is not known")
	}
	if err == nil {
		_, err = a.check(g)
	}
	return g, err
}

// NameOf names the listed token or the JWT that a grant goes back to, as [events.Actor.Name] does.
func (a *Authority) NameOf(g Grant) string {
	if issuer, ok := a.catalog.Issuer(g.issuer); ok {
		return "jwt:" + issuer.Name + "/" + g.subject
	}
	if root, ok := a.listed(g.hash); ok {
		return "token:" + root.Name
	}
	return ""
}

// CredentialID names a token that the gateway has made, and gives nothing of it away. It is empty for any other.
func CredentialID(token string) string {
	if !strings.HasPrefix(token, sealedPrefix) {
		return ""
	}
	// E2B's tokens for one sandbox all start with the same grant.
	grant, _, _ := strings.Cut(token, "~")
	return catalog.HashToken(grant)[:16]
}

// Recognizes reports whether a text is a token for this gateway, good or not. It checks no signature.
func (a *Authority) Recognizes(token string) bool {
	_, listed := a.listed(catalog.HashToken(token))
	return listed || strings.HasPrefix(token, sealedPrefix) || a.isOwnJWT(token)
}

func (a *Authority) listed(hash string) (catalog.Token, bool) {
	if token, ok := a.fixed[hash]; ok {
		return token, true
	}
	return a.catalog.Token(hash)
}

// check holds a grant against the file as it is now, and returns when it ends, or zero.
func (a *Authority) check(g Grant) (end time.Time, err error) {
	end = g.Expires
	if g.issuer != "" {
		if issuer, _ := a.catalog.Issuer(g.issuer); !slices.Contains(issuer.Tenants, g.Tenant) {
			return end, refuse("the token's issuer may not speak for the tenant %.128q", g.Tenant)
		}
	} else {
		root, ok := a.listed(g.hash)
		if !ok || root.Tenant != g.Tenant || root.Session != "" && root.Session != g.Session {
			return end, refuse("the token has been revoked")
		}
		if !root.Scopes.Has(g.Scopes) {
			return end, refuse("the token has lost a scope")
		}
		if !g.lasting && (end.IsZero() || !root.Expires.IsZero() && root.Expires.Before(end)) {
			end = root.Expires
		}
	}
	switch {
	case !end.IsZero() && !time.Now().Before(end):
		return end, refuse("the token expired at %s", end.UTC().Format(time.RFC3339))
	case !a.catalog.HasTenant(g.Tenant):
		return end, refuse("the token is for the tenant %q, which the profile file does not have", g.Tenant)
	}
	return end, nil
}

// While returns a context that ends, with the reason as its cause, when g expires or is revoked.
func (a *Authority) While(ctx context.Context, g Grant) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for ctx.Err() == nil {
			changed := a.catalog.Changed()
			end, err := a.check(g)
			if err != nil {
				cancel(err)
			}
			var expired <-chan time.Time
			if !end.IsZero() {
				expired = time.After(time.Until(end))
			}
			select {
			case <-changed:
			case <-expired:
			case <-ctx.Done():
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

func refuse(format string, args ...any) error {
	return problem.New(http.StatusUnauthorized, "unauthorized", format, args...)
}
