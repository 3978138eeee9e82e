//go:build interop

package interop

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/bucket"
	"github.com/lullwake/lullwake/test/harness"
)

func TestTheS3ServerKeepsItsObjectsWhenItIsKilled(t *testing.T) {
	server := harness.StartS3(t)
	for _, variable := range server.Env() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	b, err := bucket.Open(server.URL("test"))
	require.NoError(t, err)
	require.NoError(t, bucket.Check(t.Context(), b))
	require.NoError(t, b.Put(t.Context(), "kept", []byte("hello")))

	server.Kill()
	require.Error(t, bucket.Check(t.Context(), b))
	server.Start()
	kept, err := b.Get(t.Context(), "kept", 0, 5)
	require.NoError(t, err)
	require.Equal(t, "hello", string(kept))
}
