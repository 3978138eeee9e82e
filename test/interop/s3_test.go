//go:build interop

package interop

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/internal/bucket"
	"github.com/lullwake/lullwake/internal/testkit/buckettest"
	"github.com/lullwake/lullwake/test/harness"
)

func openS3(t *testing.T, server *harness.S3, url string, env ...string) bucket.Bucket {
	for _, variable := range append(server.Env(), env...) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	b, err := bucket.Open(url)
	require.NoError(t, err)
	return b
}

func TestAnS3Bucket(t *testing.T) {
	server := harness.StartS3(t)
	ctx, neighbour := t.Context(), openS3(t, server, server.URL("test-2"))
	require.NoError(t, neighbour.Put(ctx, "not/under/test", []byte("x")))
	buckettest.Run(t, openS3(t, server, server.URL("test")))

	const pageAndMore = 1010
	var writes errgroup.Group
	writes.SetLimit(16)
	for i := 1; i < pageAndMore; i++ {
		writes.Go(func() error { return neighbour.Put(ctx, fmt.Sprint(i), []byte("x")) })
	}
	require.NoError(t, writes.Wait())
	listed := 0
	for _, err := range neighbour.List(ctx, "") {
		require.NoError(t, err)
		listed++
	}
	require.Equal(t, pageAndMore, listed)

	_, err := openS3(t, server, strings.Replace(server.URL("test"), "s3://", "s3://no-", 1)).Get(ctx, "key", 0, 1)
	require.ErrorContains(t, err, "NoSuchBucket")
	require.ErrorContains(t, bucket.Check(ctx, openS3(t, server, server.URL("test"), "AWS_SECRET_ACCESS_KEY=wrong")), "(status 403)")

	impatient := openS3(t, server, server.URL("test")+"&timeout=200ms")
	server.Freeze()
	defer server.Thaw()
	require.ErrorIs(t, bucket.Check(ctx, impatient), bucket.ErrNoAnswer)
}

func TestTheS3ServerKeepsItsObjectsWhenItIsKilled(t *testing.T) {
	server := harness.StartS3(t)
	b := openS3(t, server, server.URL("test"))
	require.NoError(t, bucket.Check(t.Context(), b))
	require.NoError(t, b.Put(t.Context(), "kept", []byte("hello")))

	server.Kill()
	require.Error(t, bucket.Check(t.Context(), b))
	server.Start()
	kept, err := b.Get(t.Context(), "kept", 0, 5)
	require.NoError(t, err)
	require.Equal(t, "hello", string(kept))
}
