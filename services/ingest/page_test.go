package ingest

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/api"
)

func TestPagesGiveEachItemOnce(t *testing.T) {
	var names, want []string
	for i := range 2*maxListed + 10 {
		if names = append(names, fmt.Sprintf("%05d", i)); i%10 != 0 {
			want = append(want, names[i])
		}
	}
	for _, c := range []struct{ limit, padding, pages int }{{0, 0, 3}, {500, 0, 4}, {0, maxPageBytes / 100, 19}} {
		var got []string
		pages := 0
		for after := ""; pages == 0 || after != ""; pages++ {
			page, next, err := paginate(t.Context(), names, after, c.limit, func(_ context.Context, name string) ([2]string, bool, error) {
				return [2]string{name, strings.Repeat("x", c.padding)}, !strings.HasSuffix(name, "0"), nil
			})
			require.NoError(t, err)
			for _, item := range page {
				got = append(got, item[0])
			}
			after = next
		}
		assert.Equal(t, want, got, c)
		assert.Equal(t, c.pages, pages, c)
	}
}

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
