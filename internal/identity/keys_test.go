package identity

import (
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
)

var (
	address = events.Address{Tenant: "acme", Session: "pr-1_x"}
	opened  = time.Date(2030, 1, 2, 3, 4, 5, 6_000_000, time.UTC)
	keys    = Keys{"first"}
)

func TestAKeySaysWhoseItIsUntilItExpires(t *testing.T) {
	key := keys.Issue(address, opened, opened, KeyLife)
	expires := opened.Add(KeyLife).Truncate(time.Second)
	holder, err := keys.Verify(key, expires.Add(-1))
	require.NoError(t, err)
	assert.Equal(t, Holder{Address: address, OpenedAt: opened, Expires: expires}, holder)
	_, err = keys.Verify(key, expires)
	assert.ErrorContains(t, err, "expired")

	assert.Equal(t, key, url.PathEscape(key))
	assert.Equal(t, KeyUser+":"+key, url.UserPassword(KeyUser, key).String())
}

func TestAFreshKeyComesHalfwayThrough(t *testing.T) {
	first := keys.Issue(address, opened, opened, KeyLife)
	assert.Equal(t, first, keys.Issue(address, opened, opened.Add(-KeyLife), KeyLife), "with a clock that is behind")
	assert.Equal(t, first, keys.Issue(address, opened, opened.Add(KeyLife/2-1), KeyLife))
	assert.NotEqual(t, first, keys.Issue(address, opened, opened.Add(KeyLife/2), KeyLife))
	for age := time.Duration(0); age < 5*KeyLife; age += 7 * time.Hour {
		now := opened.Add(age)
		holder, err := keys.Verify(keys.Issue(address, opened, now, KeyLife), now)
		require.NoError(t, err)
		assert.WithinRange(t, holder.Expires, now.Add(KeyLife/2-time.Second), now.Add(KeyLife))
	}
}

func TestTheFirstSecretSignsAndAnyVerifies(t *testing.T) {
	rotated := Keys{"second", "first"}
	_, err := rotated.Verify(keys.Issue(address, opened, opened, KeyLife), opened)
	assert.NoError(t, err)
	for _, others := range []Keys{keys, nil} {
		_, err = others.Verify(rotated.Issue(address, opened, opened, KeyLife), opened)
		assert.ErrorContains(t, err, "not one that this installation gave out")
	}
}

func TestAChangedKeyIsRefused(t *testing.T) {
	key := keys.Issue(address, opened, opened, KeyLife)
	_, signed, _ := strings.Cut(key, ".")
	claims, _, _ := strings.Cut(keys.Issue(events.Address{Tenant: "acme", Session: "other"}, opened, opened, KeyLife), ".")
	changed := []string{key + "A", key + ".", claims + "." + signed, "lwk1_!." + signature(keys[0], "lwk1_!")}
	for i := range key {
		changed = append(changed, key[:i], key[:i]+string(key[i]^1)+key[i+1:])
	}
	for _, bad := range changed {
		holder, err := keys.Verify(bad, opened)
		assert.Error(t, err, bad)
		assert.Zero(t, holder)
	}
}

func TestASecretMatchesOnlyItsHash(t *testing.T) {
	secret, hash := NewSecret()
	other, _ := NewSecret()
	assert.True(t, Matches(secret, hash))
	assert.False(t, Matches(other, hash))
	assert.False(t, Matches(hash, hash))
	assert.False(t, Matches("", ""))
}
