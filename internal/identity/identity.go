// Package identity is what the worker, the sidecar and the broker must agree on to tell which
// session a sandbox's traffic is from. The runner links it, so it imports little.
package identity

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"time"
)

const (
	// Audience is that of the sidecar's projected token.
	Audience = "lullwake-broker"
	// BootstrapLife is how long a bootstrap value can be used.
	BootstrapLife = time.Minute
	// MaxLease bounds the broker's setting, so that the store can drop what is older.
	MaxLease = 30 * time.Minute
)

// Delivery is what the worker writes to the sidecar, as one line of JSON.
type Delivery struct {
	BrokerURL string `json:"brokerUrl"`
	// BrokerCA is PEM. If it is empty, the system's roots are used.
	BrokerCA  string `json:"brokerCa,omitempty"`
	Tenant    string `json:"tenant"`
	Session   string `json:"session"`
	Identity  string `json:"epoch"`
	Bootstrap string `json:"bootstrap"`
}

// Receipt is the sidecar's answer, as one line of JSON, once it has tried the broker.
// It only explains: the store says whether the identity is live.
type Receipt struct {
	Error string `json:"error,omitempty"`
}

// NewSecret returns a bootstrap value or a capability token, and the hash that is stored for it.
func NewSecret() (secret, hash string) {
	secret = rand.Text() + rand.Text()
	return secret, hashOf(secret)
}

// Matches reports whether hash is that of secret.
func Matches(secret, hash string) bool {
	return subtle.ConstantTimeCompare([]byte(hashOf(secret)), []byte(hash)) == 1
}

func hashOf(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// A credential route's base URL is the proxy's, then KeyPath and the key if the session has one,
// then RoutePath and the route's name.
const (
	KeyPath   = "/keys/"
	RoutePath = "/routes/"
)

// RouteHost is a name that only the proxy answers to. A route's URL there needs no key, which
// comes as it does for any other host, and so is safe for a program to store.
const RouteHost = "lullwake.internal"

// KeyUser is the user name that goes with a key in a proxy's URL. It means nothing.
const KeyUser = "session"
