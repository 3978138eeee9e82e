package store

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func readEpoch(t *testing.T, s *Store) *Identity {
	epoch, err := s.Identity(t.Context(), address)
	require.NoError(t, err)
	return epoch
}

func replaceEpoch(t *testing.T, s *Store, id string) *Identity {
	epoch := readEpoch(t, s)
	epoch.Replace(Identity{ID: id})
	require.NoError(t, s.SaveIdentity(t.Context(), address, epoch))
	return epoch
}

func TestRevocationBeatsARenewalOnEitherSideOfIt(t *testing.T) {
	s, _ := setUp(t)
	require.NoError(t, s.RevokeIdentity(t.Context(), address, readEpoch(t, s)), "when there is none")
	seen := replaceEpoch(t, s, "first")
	renewed := readEpoch(t, s)
	renewed.LeaseUntil = time.Now().Add(time.Hour)
	require.NoError(t, s.SaveIdentity(t.Context(), address, renewed))
	require.ErrorIs(t, s.SaveIdentity(t.Context(), address, seen), ErrConflict)

	require.NoError(t, s.RevokeIdentity(t.Context(), address, seen))
	require.ErrorIs(t, s.SaveIdentity(t.Context(), address, renewed), ErrConflict)
	require.Zero(t, *readEpoch(t, s))
}

func TestRevocationSparesALaterEpoch(t *testing.T) {
	s, _ := setUp(t)
	first := replaceEpoch(t, s, "first")
	replaceEpoch(t, s, "second")
	require.NoError(t, s.RevokeIdentity(t.Context(), address, first))
	require.Equal(t, "second", readEpoch(t, s).ID)
}

func TestABindingNamesOneEpoch(t *testing.T) {
	s, _ := setUp(t)
	holder := func(ip string) *Identity {
		_, epoch, err := s.Holder(t.Context(), netip.MustParseAddr(ip))
		require.NoError(t, err)
		return epoch
	}
	epoch := replaceEpoch(t, s, "first")
	for _, ip := range []string{"10.0.0.1", "fd00::1"} {
		require.Nil(t, holder(ip))
		require.NoError(t, s.SaveBinding(t.Context(), netip.MustParseAddr(ip), &Binding{Address: address, Epoch: epoch.ID}))
		require.ErrorIs(t, s.SaveBinding(t.Context(), netip.MustParseAddr(ip), &Binding{Address: address, Epoch: "rival"}), ErrConflict)
		require.Equal(t, epoch, holder(ip))
	}
	require.Equal(t, epoch, holder("::ffff:10.0.0.1"))
	replaceEpoch(t, s, "second")
	require.Nil(t, holder("10.0.0.1"))
}
