package cluster

import (
	"archive/tar"
	"bytes"
	"io"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/test/release"
)

func mustPack(t *testing.T, binary string) image {
	packed, err := assemble([]release.File{{Name: "bin/lullwake-runner", Mode: 0o755, Content: []byte(binary)}})
	require.NoError(t, err)
	img, err := tagByContent(packed, runnerProgram)
	require.NoError(t, err)
	return img
}

func TestRunnerTagChangesOnlyWithTheBinary(t *testing.T) {
	assert.Equal(t, mustPack(t, "one").name, mustPack(t, "one").name)
	assert.NotEqual(t, mustPack(t, "one").name, mustPack(t, "two").name)
}

func TestArchiveHoldsTheRunnerUnderItsTag(t *testing.T) {
	img := mustPack(t, "the runner")
	archive, err := img.archive()
	require.NoError(t, err)
	tag, err := name.NewTag(img.name)
	require.NoError(t, err)
	read, err := tarball.Image(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive)), nil }, &tag)
	require.NoError(t, err)

	layers := mutate.Extract(read)
	defer layers.Close()
	for files := tar.NewReader(layers); ; {
		header, err := files.Next()
		require.NoError(t, err)
		if header.Name == "bin/lullwake-runner" {
			content, err := io.ReadAll(files)
			require.NoError(t, err)
			assert.Equal(t, "the runner", string(content))
			assert.EqualValues(t, 0o755, header.Mode)
			return
		}
	}
}
