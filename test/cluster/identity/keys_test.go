package identity

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/identity"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

func TestIdentityOffUsesAKey(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	broker := r.addBroker()
	mine, theirs := r.open(t, "keyed"), r.open(t, "keyed")
	mine.requireWorks()
	theirs.requireWorks()
	require.Contains(t, mine.requireFails(fetch+fmt.Sprintf("http://b.test:%d/", r.b.port)), "403")
	require.Zero(t, r.b.connections.Load())
	require.NotContains(t, mine.Run("env"), mine.secret)

	key, theirKey, c := mine.variable("LULLWAKE_KEY"), theirs.variable("LULLWAKE_KEY"), mine.caller()
	c.withKey(key).requireAnswers(servedAs(mine))
	c.withKey(theirKey).requireAnswers(servedAs(theirs))

	holder, err := r.keys.Verify(key, time.Now())
	require.NoError(t, err)
	require.True(t, holder.Expires.After(time.Now().AddDate(10, 0, 0)), "what a program has stored would stop working")
	claims, _, _ := strings.Cut(key, ".")
	_, theirSignature, _ := strings.Cut(theirKey, ".")
	for what, bad := range map[string]string{
		"no key":                         "",
		"another key's signature":        claims + "." + theirSignature,
		"another installation's":         identity.Keys{rand.Text()}.Issue(mine.Address, holder.OpenedAt, time.Now(), identity.KeyLife),
		"an earlier session's, so named": r.keys.Issue(mine.Address, holder.OpenedAt.Add(-time.Hour), time.Now(), identity.KeyLife),
	} {
		t.Run(what, func(t *testing.T) {
			caller{t: t, rig: r, from: c.from, key: bad}.requireAnswers(unknown)
		})
	}

	// Whoever has got hold of a key can do nothing with it while the session sleeps.
	mine.OK(mine.Send(&events.SessionSuspend{}))
	mine.AwaitState(events.StateSuspended)
	thief := theirs.caller().withKey(key)
	mine.Await("the key to be refused", func() bool { return thief.get(r.allowedURL("")) == unknown[0] })
	mine.requireWorks()
	require.Equal(t, key, mine.variable("LULLWAKE_KEY"))

	mine.OK(mine.Send(&events.SessionClose{}))
	mine.AwaitState(events.StateClosed)
	time.Sleep(cacheTime)
	theirs.caller().withKey(key).requireAnswers(unknown)
	theirs.requireWorks()
	for _, p := range []*harness.Process{broker, r.Worker} {
		require.NotContains(t, p.Log(), key)
	}
}

func TestIdentityOffASessionOutlivesItsKey(t *testing.T) {
	t.Parallel()
	r := newRig(t, "--key-life", "30s")
	r.addBroker()
	s := r.open(t, "keyed")
	s.requireWorks()
	first := s.variable("LULLWAKE_KEY")
	holder, err := r.keys.Verify(first, time.Time{})
	require.NoError(t, err)
	old := s.caller().withKey(first)

	s.Await("the first key to be refused", func() bool { return old.get(r.allowedURL("")) == unknown[0] })
	require.False(t, time.Now().Before(holder.Expires), "it was refused before it expired")
	old.requireAnswers(unknown)
	require.NotEqual(t, first, s.variable("LULLWAKE_KEY"))
	s.requireWorks()
}
