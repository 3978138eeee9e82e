package vault

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/store"
)

// electing holds one row. Until its election ends it answers nothing, though it may store.
type electing struct {
	Table
	ends   time.Time
	stores bool
	row    store.Row
}

func (e *electing) Last(context.Context, string) (store.Row, error) {
	if time.Now().Before(e.ends) {
		return store.Row{}, nats.ErrNoResponders
	}
	return e.row, nil
}

func (e *electing) Put(_ context.Context, row store.Row) (uint64, error) {
	silent, current := time.Now().Before(e.ends), row.Revision == e.row.Revision
	if current && (!silent || e.stores) {
		e.row = store.Row{Key: row.Key, Revision: row.Revision + 1, Data: row.Data}
	}
	switch {
	case silent:
		return 0, nats.ErrTimeout
	case !current:
		return 0, store.ErrConflict
	}
	return e.row.Revision, nil
}

func TestTheCatalogWaitsOutAnElection(t *testing.T) {
	ours := store.Row{Key: "k", Data: []byte("ours")}
	for name, c := range map[string]struct {
		table electing
		lasts time.Duration
		want  error
	}{
		"the write is lost":         {lasts: electionTime / 2},
		"only its answer is lost":   {table: electing{stores: true}, lasts: electionTime / 2},
		"another writes meanwhile":  {table: electing{row: store.Row{Revision: 1, Data: []byte("theirs")}}, lasts: time.Second, want: store.ErrConflict},
		"the same was there before": {table: electing{row: store.Row{Revision: 1, Data: ours.Data}}, want: store.ErrConflict},
		"NATS stays away":           {lasts: 2 * electionTime, want: nats.ErrTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c.table.ends = time.Now().Add(c.lasts)
				revision, err := Patient(&c.table).Put(t.Context(), ours)
				if require.ErrorIs(t, err, c.want); err == nil {
					require.Equal(t, store.Row{Key: "k", Revision: revision, Data: ours.Data}, c.table.row)
					require.EqualValues(t, 1, revision)
				}
			})
		})
	}
}
