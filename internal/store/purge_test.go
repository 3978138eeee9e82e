package store

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

func TestAPurgeLeavesAProducersObjectsInAFolderOfItsName(t *testing.T) {
	s, _ := setUp(t)
	ctx, data := t.Context(), events.Address{Tenant: "t", Session: "data"}
	objects, err := s.Objects(ctx, "t")
	require.NoError(t, err)
	unmarkedResult := "data/" + record.WorkKey("source", "id") + "-7"
	stays := map[string]bool{"data/train.csv": true, "data/both": true, "data/own": false, unmarkedResult: false}
	stored := map[string]events.Object{}
	for name := range stays {
		stored[name], err = objects.Put(ctx, name, strings.NewReader(name))
		require.NoError(t, err)
	}
	for _, use := range [][3]string{{"data", "1", "data/own"}, {"data", "2", "data/both"}, {"a", "1", "data/both"}} {
		require.NoError(t, s.SaveEntry(ctx, events.Address{Tenant: "t", Session: use[0]}, &record.Entry{Key: use[1], Log: "log", Object: use[2]}))
	}

	shared, err := s.Purge(ctx, data)
	require.NoError(t, err)
	require.Equal(t, []string{"data/both"}, shared)
	for name, object := range stored {
		_, err := objects.Open(ctx, object)
		if !stays[name] {
			require.ErrorIs(t, err, ErrNoObject, name)
			continue
		}
		require.NoError(t, err, name)
	}
}
