package store

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/session/record"
)

func TestLinksAreForgottenWithTheirOwnSessionOnly(t *testing.T) {
	s, _ := setUp(t)
	ctx, openedAt := t.Context(), time.Now()
	rec := &record.Record{Open: true, Life: record.Life{OpenedAt: openedAt}}
	require.NoError(t, s.SaveRecord(ctx, address, rec))
	require.NoError(t, s.SaveLinks(ctx, address, &Links{OpenedAt: openedAt, Links: []Link{{ID: "a"}}}))
	stored := func() []Link {
		links, err := s.Links(ctx, address)
		require.NoError(t, err)
		return links.Links
	}
	require.NoError(t, s.ForgetLinks(ctx, address))
	require.Len(t, stored(), 1)

	rec.Open = false
	require.NoError(t, s.SaveRecord(ctx, address, rec))
	require.NoError(t, s.ForgetRecord(ctx, address, rec))
	require.Empty(t, stored())
}
