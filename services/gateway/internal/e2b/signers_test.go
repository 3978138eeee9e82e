package e2b

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/testkit/natstest"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/auth"
)

func TestATokenIsFoundAtAnyReplicaUntilItsSessionEnds(t *testing.T) {
	ctx := t.Context()
	streams, err := store.Setup(ctx, natstest.New(t), store.DefaultSettings())
	require.NoError(t, err)
	tenants, err := catalog.Parse([]byte("{}"), catalog.DefaultProfile())
	require.NoError(t, err)
	keys, sessions := map[string]string{"key": catalog.DefaultName}, map[string]events.Status{}
	replica := func(secrets ...string) *Signers {
		return NewSigners(streams.Signers(), auth.New(tenants, keys, secrets), func(_ context.Context, address events.Address) (events.Status, error) {
			if status, ok := sessions[address.Session]; ok {
				return status, nil
			}
			return events.Status{}, client.ErrNotFound
		})
	}
	first, rotated := replica("old"), replica("new", "old")
	open := func(session string) (token string) {
		grant, err := first.authority.Verify(ctx, "key")
		require.NoError(t, err)
		grant.Session = session
		pass, err := first.Enrol(ctx, grant)
		require.NoError(t, err)
		sessions[session] = events.Status{OpenedAt: time.Now(), StateChange: events.StateChange{State: events.StateIdle}}
		return pass.token(accessUse, sessions[session].OpenedAt)
	}
	finds := func(s *Signers, token string) bool {
		found, err := s.Find(ctx, func(tried string) bool { return tried == token })
		require.NoError(t, err)
		return found != ""
	}

	lasting, ending, failing := open("lasting"), open("ending"), open("failing")
	assert.True(t, finds(rotated, ending))
	assert.False(t, finds(rotated, "another"))
	assert.True(t, finds(rotated, open("ending")), "a later life of the name")

	sessions["ending"] = events.Status{StateChange: events.StateChange{State: events.StateClosed}}
	delete(sessions, "failing")
	rows := func() int {
		keys, err := streams.Signers().Keys(ctx, "*"+signersTable+">")
		require.NoError(t, err)
		return len(keys)
	}
	require.NoError(t, rotated.sweep(ctx, time.Now()))
	assert.Equal(t, 3, rows(), "a session has time to appear")
	require.NoError(t, rotated.sweep(ctx, time.Now().Add(sweepEvery)))
	assert.Equal(t, 1, rows())
	assert.False(t, finds(rotated, failing))
	assert.True(t, finds(replica("old"), lasting))

	_, _, err = OpenAccess(rotated.authority, lasting)
	assert.NoError(t, err)
	_, _, err = OpenAccess(auth.New(tenants, nil, []string{"old"}), lasting)
	assert.ErrorContains(t, err, "revoked", "it ends with the key that made it")
}
