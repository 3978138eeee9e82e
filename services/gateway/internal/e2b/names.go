package e2b

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// A sandbox's id is its session's name: a letter, 100 bits that nobody can guess, and a mark of its
// tenant, by which a public port is found from its host alone.
const randomSize, markSize = 20, 8

var (
	idPattern    = regexp.MustCompile(`^i[a-z2-7]{28}$`)
	labelPattern = regexp.MustCompile(`^([1-9][0-9]{0,4})-([a-z0-9_-]+)$`)
)

func newID(tenant string) string {
	return "i" + strings.ToLower(rand.Text()[:randomSize]) + digest(tenant)[:markSize]
}

// idFor gives each repeat of a request the same sandbox. secret keeps a guess at the key from leading to it.
func idFor(tenant, key, secret string) string {
	return "i" + digest(secret + " " + tenant + " " + key)[:randomSize] + digest(tenant)[:markSize]
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:]))
}

// IsID reports whether a session's name is one that this package gives.
func IsID(name string) bool { return idPattern.MatchString(name) }

// MadeFor reports whether it is one that it gives to a tenant's sessions.
func MadeFor(name, tenant string) bool {
	return IsID(name) && strings.HasSuffix(name, digest(tenant)[:markSize])
}

// ParseLabel reads the first label of a sandbox's host, PORT-ID.
func ParseLabel(label string) (port int, id string, ok bool) {
	match := labelPattern.FindStringSubmatch(label)
	if match == nil {
		return 0, "", false
	}
	port, _ = strconv.Atoi(match[1]) // The pattern has checked it.
	return port, match[2], port <= math.MaxUint16
}
