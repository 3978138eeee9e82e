package identity

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lullwake/lullwake/pkg/events"
)

const (
	keyPrefix = "lwk1_"
	keyFormat = "%s %s %d %d"
	// KeyLife is the longest life that a key may be given, short of its session's.
	KeyLife = 24 * time.Hour
)

var never = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

// Keys are the secrets that sessions' keys are signed with. The first signs, and any verifies.
//
// A key is worked out rather than stored, so no stream holds one and every worker gives the same.
type Keys []string

// Holder is what a key says.
type Holder struct {
	events.Address
	// OpenedAt, to the millisecond, tells the session from others that have had its name.
	OpenedAt time.Time
	Expires  time.Time
}

// Issue returns the session's key at a time. It is safe in a URL's path and password.
// The next key is given out halfway through this one's life. With a life of zero there is no next,
// and the key lasts as long as the session.
func (k Keys) Issue(address events.Address, openedAt, now time.Time, life time.Duration) string {
	expires := never
	if life > 0 {
		expires = openedAt.Add(max(0, now.Sub(openedAt)).Truncate(life / 2)).Add(life)
	}
	fields := fmt.Appendf(nil, keyFormat, address.Tenant, address.Session, openedAt.UnixMilli(), expires.Unix())
	signed := keyPrefix + base64.RawURLEncoding.EncodeToString(fields)
	return signed + "." + signature(k[0], signed)
}

// Verify does not know whether the session is still open.
func (k Keys) Verify(key string, now time.Time) (Holder, error) {
	var holder Holder
	signed, given, _ := strings.Cut(key, ".")
	if !slices.ContainsFunc(k, func(secret string) bool { return hmac.Equal([]byte(signature(secret, signed)), []byte(given)) }) {
		return holder, errors.New("the key is not one that this installation gave out")
	}
	var openedAt, expires int64
	fields, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(signed, keyPrefix))
	if err == nil {
		_, err = fmt.Sscanf(string(fields), keyFormat, &holder.Tenant, &holder.Session, &openedAt, &expires)
	}
	if err != nil {
		return Holder{}, fmt.Errorf("the key cannot be read: %w", err)
	}
	holder.OpenedAt, holder.Expires = time.UnixMilli(openedAt).UTC(), time.Unix(expires, 0).UTC()
	if !now.Before(holder.Expires) {
		return Holder{}, fmt.Errorf("the key expired at %s; a new process gets a fresh one", holder.Expires.Format(time.RFC3339))
	}
	return holder, nil
}

func signature(secret, signed string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(signed))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}
