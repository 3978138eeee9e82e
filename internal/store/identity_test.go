package store

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func readEpoch(t *testing.T, s *Store) *Epoch {
	epoch, err := s.Epoch(t.Context(), address)
	require.NoError(t, err)
	return epoch
}

func replaceEpoch(t *testing.T, s *Store, id string) *Epoch {
	epoch := readEpoch(t, s)
	epoch.Replace(Epoch{ID: id})
	require.NoError(t, s.SaveEpoch(t.Context(), address, epoch))
	return epoch
}

func TestRevocationBeatsARenewalOnEitherSideOfIt(t *testing.T) {
	s, _ := setUp(t)
	require.NoError(t, s.RevokeEpoch(t.Context(), address, readEpoch(t, s)), "when there is none")
	seen := replaceEpoch(t, s, "first")
	renewed := readEpoch(t, s)
	renewed.LeaseUntil = time.Now().Add(time.Hour)
	require.NoError(t, s.SaveEpoch(t.Context(), address, renewed))
	require.ErrorIs(t, s.SaveEpoch(t.Context(), address, seen), ErrConflict)

	require.NoError(t, s.RevokeEpoch(t.Context(), address, seen))
	require.ErrorIs(t, s.SaveEpoch(t.Context(), address, renewed), ErrConflict)
	require.Zero(t, *readEpoch(t, s))
}

func TestRevocationSparesALaterEpoch(t *testing.T) {
	s, _ := setUp(t)
	first := replaceEpoch(t, s, "first")
	replaceEpoch(t, s, "second")
	require.NoError(t, s.RevokeEpoch(t.Context(), address, first))
	require.Equal(t, "second", readEpoch(t, s).ID)
}

func TestABindingNamesOneEpoch(t *testing.T) {
	s, _ := setUp(t)
	holder := func(ip string) *Epoch {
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
