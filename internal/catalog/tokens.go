package catalog

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/lullwake/lullwake/pkg/events"
)

// Token is what the file says of a bearer token, of which it holds only the hash.
type Token struct {
	Name, Tenant string
	// Session, if set, is the only session that it reaches.
	Session string
	// Expires is zero for never.
	Expires time.Time
	Scopes  events.Scopes
}

// Issuer is a signer of JWTs that the gateway believes.
type Issuer struct {
	Name             string
	Issuer, Audience string
	Algorithms       []string
	// KeyFile and JWKSURL exclude each other.
	KeyFile, JWKSURL string
	// Tenants are those that its tokens may name.
	Tenants                   []string
	TenantClaim, SessionClaim string
	// ScopesClaim, if set, is a claim that every token must have. If not, scopes is read where it is there.
	ScopesClaim string
}

// Only algorithms with public keys: the gateway must not be able to forge what it verifies.
var algorithms = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"}

var hashPattern = regexp.MustCompile(`^[0-9a-fA-F]{64}$`)

// NewToken returns a random bearer token. Its prefix lets secret scanners know it.
func NewToken() string { return "lwk_" + rand.Text() }

// HashToken returns the form in which the file holds a token.
func HashToken(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

// Token returns the token that has this hash.
func (c *Catalog) Token(hash string) (Token, bool) {
	token, ok := c.current.Load().tokens[hash]
	return token, ok
}

// Issuer returns the issuer whose tokens have this iss claim.
func (c *Catalog) Issuer(iss string) (Issuer, bool) {
	issuer, ok := c.current.Load().issuers[iss]
	return issuer, ok
}

func (c *content) tokensOf(tenant string) decoder {
	return eachNamed(func(e entry) error {
		token, hash := Token{Name: e.key.Value, Tenant: tenant, Scopes: events.AllScopes}, ""
		if err := decodeFields(e.value, fields{
			"sha256":  tokenHash(&hash),
			"session": name(&token.Session),
			"expires": instant(&token.Expires),
			"scopes":  scopes(&token.Scopes),
		}); err != nil {
			return err
		}
		if hash == "" {
			return errorAt(e.key, "token %q has no sha256; lullwake token makes one", token.Name)
		}
		if other, taken := c.tokens[hash]; taken {
			return errorAt(e.key, "token %q has the same sha256 as token %q of tenant %q", token.Name, other.Name, other.Tenant)
		}
		c.tokens[hash] = token
		return nil
	})
}

// tokenHash does not quote a bad value, which may be the token itself.
func tokenHash(into *string) decoder {
	return scalar(into, func(text string) (string, error) {
		if !hashPattern.MatchString(text) {
			return "", errors.New("want the token's SHA-256 as 64 hex digits, not the token; lullwake token prints both")
		}
		if text = strings.ToLower(text); text == HashToken("") {
			return "", errors.New("this is the hash of an empty token")
		}
		return text, nil
	})
}

func scopes(into *events.Scopes) decoder {
	return func(n *yaml.Node) (err error) {
		var names []string
		if err = listOf(&names, func(into *string) decoder { return choice(into, events.AllScopes.Names()...) })(n); err == nil {
			*into, err = events.ParseScopes(names...)
		}
		return err
	}
}

func instant(into *time.Time) decoder {
	return scalar(into, func(text string) (time.Time, error) {
		for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", time.DateOnly} {
			if t, err := time.Parse(layout, strings.Replace(text, " ", "T", 1)); err == nil && !t.IsZero() {
				return t, nil
			}
		}
		return time.Time{}, fmt.Errorf("%q is not a time such as 2030-01-02T15:04:05Z, or a day such as 2030-01-02", text)
	})
}

func (c *content) decodeIssuer(e entry, tenants []string) error {
	i := Issuer{Name: e.key.Value, TenantClaim: "tenant", SessionClaim: "session"}
	if err := decodeFields(e.value, fields{
		"issuer":       word(&i.Issuer),
		"audience":     word(&i.Audience),
		"algorithms":   listOf(&i.Algorithms, func(into *string) decoder { return choice(into, algorithms...) }),
		"keyFile":      word(&i.KeyFile),
		"jwksUrl":      fitting(&i.JWKSURL, isKeysURL, "is not an https URL; http is for loopback only"),
		"tenants":      someOf(tenants, &i.Tenants),
		"tenantClaim":  word(&i.TenantClaim),
		"sessionClaim": word(&i.SessionClaim),
		"scopesClaim":  word(&i.ScopesClaim),
	}); err != nil {
		return err
	}
	if err := needs(e, "issuer", "audience", "algorithms", "tenants"); err != nil {
		return err
	}
	if (i.KeyFile == "") == (i.JWKSURL == "") {
		return errorAt(e.key, "%q needs either keyFile or jwksUrl", i.Name)
	}
	if other, taken := c.issuers[i.Issuer]; taken {
		return errorAt(e.key, "%q has the same issuer as %q", i.Name, other.Name)
	}
	c.issuers[i.Issuer] = i
	return nil
}

func isKeysURL(text string) bool {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" {
		return false
	}
	loopback := u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()
	return u.Scheme == "https" || u.Scheme == "http" && loopback
}
