package runner_test

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/cespare/xxhash/v2"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/wire"
)

// stageTree sends an archive ahead of its write, and calls meanwhile once its first file is unpacked.
func (s *sandbox) stageTree(key string, f wire.File, content []byte, sum uint64, meanwhile func(first string) error) error {
	r, w := io.Pipe()
	defer r.Close()
	staged := make(chan error, 1)
	go func() {
		staged <- s.Stage(s.t.Context(), io.MultiReader(bytes.NewReader(content), r), &f, func() (string, string) { return key, fmt.Sprintf("%016x", sum) })
	}()
	var found []string
	eventually(s.t, "the archive to be unpacked ahead", func() bool {
		found, _ = filepath.Glob(filepath.Join(s.root, "journal", "staging", "*", "closed", "first"))
		return len(found) > 0
	})
	w.CloseWithError(meanwhile(found[0]))
	return <-staged
}

func TestANewFolderIsUnpackedAsItArrivesAndAppearsWhole(t *testing.T) {
	s := attached(t)
	content := tarOf(t, tar.Header{Typeflag: tar.TypeDir, Name: "closed", Mode: 0o555}, tar.Header{Name: "closed/first", Mode: 0o644})
	sum := xxhash.Sum64(content)
	to := func(path string) wire.File {
		return wire.File{Op: wire.FileWrite, Path: path, Archive: true, Uploaded: true}
	}
	t.Cleanup(func() { _, _ = os.Chmod(s.path("new/closed"), 0o700), os.Chmod(s.path("taken/closed"), 0o700) })

	var ahead os.FileInfo
	key := newKey()
	require.NoError(t, s.stageTree(key, to("new"), content, sum, func(first string) (err error) {
		require.NoDirExists(t, s.path("new"))
		ahead, err = os.Stat(first)
		return err
	}))
	s.wait(s.begin(wire.Work{Key: key, File: new(to("new"))})).requireEnd(t, wire.OK, "")
	written, err := os.Stat(s.path("new/closed/first"))
	require.NoError(t, err)
	require.True(t, os.SameFile(ahead, written), "it is unpacked only once")

	requireFailure(t, "changed", s.stageTree(newKey(), to("taken"), content, sum, func(string) error { return os.MkdirAll(s.path("taken/own"), 0o755) }))
	s.uploadTo(to("taken"), content).requireEnd(t, wire.OK, "")
	require.Equal(t, "closed\nown\n", s.sh("ls taken"))
	require.Empty(t, s.staged())

	requireFailure(t, "checksum_mismatch", s.stageTree(newKey(), to("wrong"), content, xxhash.Sum64(nil), func(string) error { return nil }))
	require.Empty(t, s.staged())
	require.ErrorIs(t, s.stageTree(newKey(), to("cut"), content, sum, func(string) error { return iotest.ErrTimeout }), iotest.ErrTimeout)
	eventually(t, "a cut archive to go", func() bool { return len(s.staged()) == 0 })

	key = newKey()
	require.NoError(t, s.stageTree(key, to("other"), content, sum, func(string) error { return nil }))
	s.wait(s.begin(wire.Work{Key: key, File: &wire.File{Op: wire.FileWrite, Path: "other", Uploaded: true}})).requireEnd(t, wire.Failed, "upload_missing")
	require.Empty(t, s.staged())

	bad := slices.Concat(content[:1024], tarOf(t, tar.Header{Typeflag: tar.TypeFifo, Name: "fifo"}))
	s.uploadTo(to("bad"), bad).requireEnd(t, wire.Failed, "invalid_archive")
	require.Equal(t, "new\ntaken\n", s.sh("ls -A"))
	require.Empty(t, s.staged())
}

func TestANewFolderMayBeReadOnly(t *testing.T) {
	s := attached(t)
	t.Cleanup(func() { _ = os.Chmod(s.path("sealed"), 0o700) })
	content := tarOf(t, tar.Header{Typeflag: tar.TypeDir, Name: "./", Mode: 0o555}, tar.Header{Name: "a", Mode: 0o644},
		tar.Header{Typeflag: tar.TypeLink, Name: "b", Linkname: "a"})
	s.uploadTo(wire.File{Op: wire.FileWrite, Path: "sealed", Archive: true}, content).requireEnd(t, wire.OK, "")
	folder, err := os.Stat(s.path("sealed"))
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o555), folder.Mode().Perm())
	require.Equal(t, "linked\n", s.sh("test sealed/a -ef sealed/b && echo linked"))
}
