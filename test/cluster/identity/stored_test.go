//go:build !cluster

package identity

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestACloneStoresNoKeyAndFetchesOnceThatHasExpired(t *testing.T) {
	t.Parallel()
	r := newRig(t, "--key-life", "10s")
	r.addBroker()
	r.seedRepository(t)
	s := r.open(t, "keyed")

	first := s.variable("LULLWAKE_KEY")
	require.Equal(t, "cloned\n", s.Run("git clone -q $GIT_URL/project.git && cat project/README"))
	assert.Equal(t, "0\n", s.Run("grep -rl lwk1_ project | wc -l | tr -d ' '"), "files that hold a key")

	// The clone had this key or the next.
	holder, err := r.keys.Verify(first, time.Time{})
	require.NoError(t, err)
	second := s.caller().withKey(r.keys.Issue(s.Address, holder.OpenedAt, time.Now(), 10*time.Second))
	s.Await("the key to expire", func() bool { return second.get(r.allowedURL("")) == unknown[0] })
	s.Run("git -C project fetch")
	r.requirePushes(s)
}
