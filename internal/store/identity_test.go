package store

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func readIdentity(t *testing.T, s *Store) *Identity {
	ident, err := s.Identity(t.Context(), address)
	require.NoError(t, err)
	return ident
}

func replaceIdentity(t *testing.T, s *Store, id string) *Identity {
	ident := readIdentity(t, s)
	ident.Replace(Identity{ID: id})
	require.NoError(t, s.SaveIdentity(t.Context(), address, ident))
	return ident
}

func TestRevocationBeatsARenewalOnEitherSideOfIt(t *testing.T) {
	s, _ := setUp(t)
	require.NoError(t, s.RevokeIdentity(t.Context(), address, readIdentity(t, s)), "when there is none")
	seen := replaceIdentity(t, s, "first")
	renewed := readIdentity(t, s)
	renewed.LeaseUntil = time.Now().Add(time.Hour)
	require.NoError(t, s.SaveIdentity(t.Context(), address, renewed))
	require.ErrorIs(t, s.SaveIdentity(t.Context(), address, seen), ErrConflict)

	require.NoError(t, s.RevokeIdentity(t.Context(), address, seen))
	require.ErrorIs(t, s.SaveIdentity(t.Context(), address, renewed), ErrConflict)
	require.Zero(t, *readIdentity(t, s))
}

func TestRevocationSparesALaterIdentity(t *testing.T) {
	s, _ := setUp(t)
	first := replaceIdentity(t, s, "first")
	replaceIdentity(t, s, "second")
	require.NoError(t, s.RevokeIdentity(t.Context(), address, first))
	require.Equal(t, "second", readIdentity(t, s).ID)
}

func TestABindingNamesOneIdentity(t *testing.T) {
	s, _ := setUp(t)
	holder := func(ip string) *Identity {
		_, ident, err := s.Holder(t.Context(), netip.MustParseAddr(ip))
		require.NoError(t, err)
		return ident
	}
	ident := replaceIdentity(t, s, "first")
	for _, ip := range []string{"10.0.0.1", "fd00::1"} {
		require.Nil(t, holder(ip))
		require.NoError(t, s.SaveBinding(t.Context(), netip.MustParseAddr(ip), &Binding{Address: address, Epoch: ident.ID}))
		require.ErrorIs(t, s.SaveBinding(t.Context(), netip.MustParseAddr(ip), &Binding{Address: address, Epoch: "rival"}), ErrConflict)
		require.Equal(t, ident, holder(ip))
	}
	require.Equal(t, ident, holder("::ffff:10.0.0.1"))
	replaceIdentity(t, s, "second")
	require.Nil(t, holder("10.0.0.1"))
}
