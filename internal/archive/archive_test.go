package archive_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/archive"
)

// snapshot describes everything under dir but for skip.
func snapshot(t *testing.T, dir, skip string) map[string]string {
	tree := map[string]string{}
	require.NoError(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		if path == skip {
			return filepath.SkipDir
		}
		text := info.Mode().String()
		if info.Mode().IsRegular() {
			content, err := os.ReadFile(path)
			require.NoError(t, err)
			text += fmt.Sprintf(" %q %d %d", content, info.ModTime().Unix(), info.Sys().(*syscall.Stat_t).Nlink)
		}
		target, _ := os.Readlink(path)
		tree[strings.TrimPrefix(path, dir)] = text + target
		return nil
	}))
	return tree
}

func tarOf(t *testing.T, headers ...tar.Header) *bytes.Buffer {
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	for _, h := range headers {
		require.NoError(t, w.WriteHeader(&h))
		_, err := w.Write(bytes.Repeat([]byte("x"), int(h.Size)))
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	return &b
}

func file(name string) tar.Header { return tar.Header{Name: name, Size: 4, Mode: 0o666} }
func folder(name string) tar.Header {
	return tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: 0o777}
}

func symlink(name, target string) tar.Header {
	return tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}
}

func hardLink(name, target string) tar.Header {
	return tar.Header{Typeflag: tar.TypeLink, Name: name, Linkname: target, Mode: 0o777}
}

func TestRoundTrip(t *testing.T) {
	from, to := t.TempDir(), filepath.Join(t.TempDir(), "new", "here")
	at := func(name string) string { return filepath.Join(from, name) }
	require.NoError(t, errors.Join(
		os.Mkdir(at("empty"), 0o700),
		os.Mkdir(at("readonly"), 0o755),
		os.WriteFile(at("readonly/"+strings.Repeat("é", 120)), []byte("long"), 0o444),
		os.Chmod(at("readonly"), 0o555),
		os.WriteFile(at("run me\n"), []byte("#!"), 0o750),
		os.Chtimes(at("run me\n"), time.Time{}, time.Unix(1e9, 9e8)),
		os.Symlink("run me\n", at("link")),
		os.Symlink("/absent", at("absolute")),
		os.Chmod(from, 0o750),
	))
	t.Cleanup(func() { _, _ = os.Chmod(at("readonly"), 0o700), os.Chmod(filepath.Join(to, "readonly"), 0o700) })
	want := snapshot(t, from, "")
	require.NoError(t, syscall.Mkfifo(at("left out"), 0o600))

	var b bytes.Buffer
	require.NoError(t, archive.Pack(t.Context(), &b, from))
	for range 2 {
		require.NoError(t, archive.Unpack(t.Context(), bytes.NewReader(b.Bytes()), to, 6))
		require.Equal(t, want, snapshot(t, to, ""))
	}
}

// arena is a destination with things around it, and links to them already in it.
func arena(t *testing.T) (top, dest string) {
	top = t.TempDir()
	dest = filepath.Join(top, "dest")
	require.NoError(t, errors.Join(
		os.Mkdir(dest, 0o700),
		os.Mkdir(filepath.Join(top, "outside"), 0o700),
		os.WriteFile(filepath.Join(top, "outside", "secret"), []byte("secret"), 0o600),
		os.Symlink("../outside", filepath.Join(dest, "door")),
		os.Symlink("../outside/secret", filepath.Join(dest, "window")),
	))
	return top, dest
}

func unpackConfined(t *testing.T, top, dest string, headers []tar.Header) error {
	before := snapshot(t, top, dest)
	err := archive.Unpack(t.Context(), tarOf(t, headers...), dest, 0)
	require.Equal(t, before, snapshot(t, top, dest), "%+v", headers)
	info, statErr := os.Lstat(dest)
	require.NoError(t, statErr)
	require.Equal(t, fs.ModeDir|0o700, info.Mode(), "%+v", headers)
	return err
}

func TestHostileArchivesAreRefused(t *testing.T) {
	top, dest := arena(t)
	secret := filepath.Join(top, "outside", "secret")
	for _, headers := range [][]tar.Header{
		{file("../outside/secret")},
		{file("a/../../outside/new")},
		{file(secret)},
		{folder("..")},
		{file(".")},
		{symlink(".", "../outside")},
		{file("door/secret")},
		{folder("door/new")},
		{symlink("s", ".."), file("s/new")},
		{symlink("s", top), file("s/new")},
		{symlink("here", "."), symlink("here/up", ".."), file("up/new")},
		{hardLink("h", secret)},
		{hardLink("h", "../outside/secret")},
		{hardLink("h", "door/secret")},
		{{Typeflag: tar.TypeChar, Name: "null", Devmajor: 1, Devminor: 3}},
		{{Typeflag: tar.TypeBlock, Name: "disk"}},
		{{Typeflag: tar.TypeFifo, Name: "fifo"}},
		{file("door/\x1b[2J/f")},
	} {
		err := unpackConfined(t, top, dest, headers)
		require.Error(t, err, "%+v", headers)
		require.NotContains(t, err.Error(), "\x1b")
	}
}

func TestLinksAreReplacedNotWrittenThrough(t *testing.T) {
	top, dest := arena(t)
	require.NoError(t, os.Link(filepath.Join(top, "outside", "secret"), filepath.Join(dest, "twin")))
	require.NoError(t, archive.Unpack(t.Context(), tarOf(t, file("window"), file("twin"), hardLink("again", "twin")), dest, 0))
	for name, want := range map[string]string{"outside/secret": "secret", "dest/window": "xxxx", "dest/again": "xxxx"} {
		got, err := os.ReadFile(filepath.Join(top, name))
		require.NoError(t, err)
		require.Equal(t, want, string(got))
	}
}

func TestRandomArchivesStayInside(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		top, dest := arena(t)
		name := func() string {
			names := []string{"a", "b", "a/b", "b/a", "a/secret", "a/outside/secret", ".", "a/.", "a/..", "..", "../outside", "door", "window", top}
			return names[random.IntN(len(names))]
		}
		// One at a time, since a refusal would hide the entries after it.
		for range 6 {
			_ = unpackConfined(t, top, dest, []tar.Header{[]tar.Header{file(name()), folder(name()), symlink(name(), name()), hardLink(name(), name())}[random.IntN(4)]})
		}
	}
}

func TestSpecialBitsAreDropped(t *testing.T) {
	dest := t.TempDir()
	require.NoError(t, archive.Unpack(t.Context(), tarOf(t, tar.Header{Name: "f", Mode: 0o7755}, tar.Header{Typeflag: tar.TypeDir, Name: "d", Mode: 0o7755}), dest, 0))
	for name, want := range map[string]fs.FileMode{"f": 0o755, "d": fs.ModeDir | 0o755} {
		info, err := os.Stat(filepath.Join(dest, name))
		require.NoError(t, err)
		require.Equal(t, want, info.Mode())
	}
}

func TestBadSources(t *testing.T) {
	dest, whole := t.TempDir(), tarOf(t, file("a"), file("b")).Bytes()
	require.ErrorIs(t, archive.Unpack(t.Context(), bytes.NewReader(whole[:514]), dest, 0), archive.ErrInvalid)
	require.Len(t, snapshot(t, dest, ""), 1, "no part of a file is left")
	require.ErrorIs(t, archive.Unpack(t.Context(), bytes.NewReader(whole), dest, 7), archive.ErrTooLarge)
	require.NoFileExists(t, filepath.Join(dest, "b"))
	broke := errors.New("bad checksum")
	for _, cut := range []int{100, 514, len(whole)} {
		err := archive.Unpack(t.Context(), io.MultiReader(bytes.NewReader(whole[:cut]), iotest.ErrReader(broke)), dest, 0)
		require.ErrorIs(t, err, broke)
		require.NotErrorIs(t, err, archive.ErrInvalid)
	}
}

func TestTheLastEntryOfANameStandsThoughFoldersAreWrittenAtOnce(t *testing.T) {
	dest := t.TempDir()
	headers := []tar.Header{folder("d"), symlink("alias", "d")}
	for size := range int64(100) {
		headers = append(headers, tar.Header{Name: []string{"d/f", "alias/f"}[size%2], Size: size, Mode: 0o600}, file(fmt.Sprint(size, "/f")))
	}
	headers = append(headers, hardLink("twin", "d/f"), file("large"), tar.Header{Name: "large", Size: 1 << 20, Mode: 0o600})
	require.NoError(t, archive.Unpack(t.Context(), tarOf(t, headers...), dest, 0))
	for name, size := range map[string]int64{"d/f": 99, "twin": 99, "99/f": 4, "large": 1 << 20} {
		info, err := os.Stat(filepath.Join(dest, name))
		require.NoError(t, err)
		require.Equal(t, size, info.Size(), name)
	}

	err := archive.Unpack(t.Context(), tarOf(t, file("d"), file("0/f"), symlink("later", "d")), dest, 0)
	require.ErrorIs(t, err, syscall.EISDIR)
	require.ErrorContains(t, err, `unpack "d"`)
	require.NoFileExists(t, filepath.Join(dest, "later"))
}
