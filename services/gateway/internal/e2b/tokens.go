package e2b

import (
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lullwake/lullwake/services/gateway/internal/auth"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

// A sandbox's token is GRANT~OPENED~MAC: the sealed grant of the key that asked for it, when the
// session was opened, and a signature of both for one use. Without the last, the grant is no
// credential, so it can be stored.

const (
	grantPurpose = "e2b sandbox"
	accessUse    = "e2b access"
	trafficUse   = "e2b traffic"
	// contextsUse is that of a trafficAccessToken that also manages the interpreter's contexts.
	contextsUse = "e2b traffic and contexts"
	keyPrefix   = "e2b_"
)

// The headers that carry credentials.
const (
	KeyHeader     = "X-Api-Key"
	AccessHeader  = "X-Access-Token"
	TrafficHeader = "E2b-Traffic-Access-Token"
)

// TokenIn returns the token that an API key stands for. Some SDKs take only e2b_ and hex digits.
func TokenIn(authority *auth.Authority, key string) string {
	digits, prefixed := strings.CutPrefix(key, keyPrefix)
	if token, err := hex.DecodeString(digits); prefixed && err == nil && !authority.Recognizes(key) {
		return string(token)
	}
	return key
}

// Pass is a key's grant for one session.
type Pass struct {
	authority *auth.Authority
	sealed    string
}

// ID names its tokens in the audit record.
func (p Pass) ID() string { return auth.CredentialID(p.sealed) }

func (p Pass) token(use string, openedAt time.Time) string { return p.tokens(use, openedAt)[0] }

// tokens has one for each of the gateway's secrets.
func (p Pass) tokens(use string, openedAt time.Time) (tokens []string) {
	text := p.sealed + "~" + strconv.FormatInt(openedAt.UnixNano(), 10)
	for _, mac := range p.authority.Sign(use, text) {
		tokens = append(tokens, text+"~"+mac)
	}
	return tokens
}

// OpenAccess returns what an envdAccessToken allows, and in which life of its session.
func OpenAccess(authority *auth.Authority, token string) (auth.Grant, time.Time, error) {
	return openToken(authority, accessUse, token)
}

// trafficUseFor keeps the contexts from a token wherever no program for E2B can need them. The SDKs
// send no other token there, but E2B's base template has no interpreter.
func trafficUseFor(template string) string {
	if template == baseTemplate {
		return trafficUse
	}
	return contextsUse
}

// OpenTraffic is [OpenAccess] for a trafficAccessToken that is shown at a port.
func OpenTraffic(authority *auth.Authority, token string) (auth.Grant, time.Time, error) {
	if grant, openedAt, err := openToken(authority, trafficUse, token); !errors.Is(err, errForeignToken) {
		return grant, openedAt, err
	}
	return openToken(authority, contextsUse, token)
}

// OpenContexts is [OpenAccess] for a trafficAccessToken that is shown at /contexts.
func OpenContexts(authority *auth.Authority, token string) (auth.Grant, time.Time, error) {
	if _, _, err := openToken(authority, trafficUse, token); !errors.Is(err, errForeignToken) {
		return auth.Grant{}, time.Time{}, problem.Forbidden("the trafficAccessToken of the template %q reaches only ports; for contexts use another, such as code-interpreter-v1", baseTemplate)
	}
	return openToken(authority, contextsUse, token)
}

var errForeignToken = problem.New(http.StatusUnauthorized, "unauthorized", "the sandbox's token is not one that this gateway made for this use")

func openToken(authority *auth.Authority, use, token string) (auth.Grant, time.Time, error) {
	sealed, rest, _ := strings.Cut(token, "~")
	opened, _, _ := strings.Cut(rest, "~")
	nanoseconds, _ := strconv.ParseInt(opened, 10, 64) // Nothing else has been signed.
	openedAt := time.Unix(0, nanoseconds)
	if !slices.ContainsFunc(Pass{authority, sealed}.tokens(use, openedAt), func(good string) bool {
		return subtle.ConstantTimeCompare([]byte(good), []byte(token)) == 1
	}) {
		return auth.Grant{}, time.Time{}, errForeignToken
	}
	grant, err := authority.Open(grantPurpose, sealed)
	return grant, openedAt, err
}
