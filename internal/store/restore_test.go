package store

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

func TestOnlyAnotherNamespaceEndsTheLinks(t *testing.T) {
	s, _ := setUp(t)
	ctx, namesake := t.Context(), events.Address{Tenant: "t", Session: "links"}
	require.NoError(t, s.SaveRecord(ctx, namesake, &record.Record{Open: true}))
	for i, step := range []struct {
		namespace string
		restored  bool
	}{{"a", false}, {"a", false}, {"b", true}, {"b", false}} {
		links, err := s.Links(ctx, address)
		require.NoError(t, err)
		links.Links = []Link{{ID: "link"}}
		require.NoError(t, s.SaveLinks(ctx, address, links))

		restored, err := s.Pair(ctx, step.namespace)
		require.NoError(t, err)
		require.Equal(t, step.restored, restored, i)
		links, err = s.Links(ctx, address)
		require.NoError(t, err)
		require.Equal(t, step.restored, len(links.Links) == 0, i)
		at, err := s.RestoredAt(ctx)
		require.NoError(t, err)
		require.Equal(t, step.namespace == "a", at.IsZero(), i)
	}
	kept, err := s.Record(ctx, namesake)
	require.NoError(t, err)
	require.True(t, kept.Open)
}

func TestARestoreFallsBetweenTheEventsAroundIt(t *testing.T) {
	s, _ := setUp(t)
	pairThenStore := func(namespace string) time.Time {
		_, err := s.Pair(t.Context(), namespace)
		require.NoError(t, err)
		send(t, s, address.InSubject(), nil)
		msg, err := s.get(t.Context(), events.InStream, query{Last: address.InSubject()})
		require.NoError(t, err)
		return msg.Time
	}
	old, fresh := pairThenStore("a"), pairThenStore("b")
	at, err := s.RestoredAt(t.Context())
	require.NoError(t, err)
	require.WithinRange(t, at, old, fresh)
}
