package ingest

import (
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/api"
)

func TestNoWildcardInARequestReachesTheCatalog(t *testing.T) {
	for _, c := range [][3]string{
		{"*", api.OpSnapshotList, ``},
		{"t", api.OpSnapshotList, `{"session":"*"}`},
		{"*", api.OpSnapshotDescribe, `{"snapshot":"name"}`},
		{"t", api.OpSnapshotDelete, `{"snapshot":"name","session":"*","confined":true}`},
		{"t", api.OpSnapshotDelete, `{"snapshot":"*/name"}`},
		{"t", api.OpSnapshotDelete, ``},
		{"t", "snapshots.create", ``},
	} {
		_, err := new(answerer).answer(t.Context(), c[0], c[1], &nats.Msg{Data: []byte(c[2])})
		var refusal *api.Error
		require.ErrorAs(t, err, &refusal, c)
		assert.Equal(t, api.CodeBadRequest, refusal.Code, c)
	}
}
