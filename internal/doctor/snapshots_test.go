package doctor

import (
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/store"
)

func TestAStoreIsNeededOnlyByAProfileThatSleepsAsASnapshot(t *testing.T) {
	tenants, err := catalog.Parse([]byte("profiles: {default: {}, deep: {sleep: snapshot}}"), catalog.DefaultProfile())
	require.NoError(t, err)
	wanting := sleepingAsSnapshots(tenants)

	none := Exam{}.judgeTrial(store.Trial{}, nil, wanting)
	assert.Equal(t, Fail, none.Status)
	assert.Contains(t, none.Message, "sleep: snapshot in deep")
	assert.Contains(t, none.Fix, "--snapshot-url")
	assert.Equal(t, OK, Exam{}.judgeTrial(store.Trial{}, nil, nil).Status)
	assert.Equal(t, OK, Exam{}.judgeTrial(store.Trial{Bucket: "s3://b"}, nil, wanting).Status)
	assert.Equal(t, Fail, Exam{}.judgeTrial(store.Trial{Bucket: "s3://b", Failure: "denied"}, nil, nil).Status)
	assert.Equal(t, Warn, Exam{}.judgeTrial(store.Trial{}, nats.ErrNoResponders, nil).Status)
}
