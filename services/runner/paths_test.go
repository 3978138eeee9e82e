package runner_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/wire"
)

func move(from, to string) wire.File { return wire.File{Op: wire.FileMove, Path: from, To: to} }

func TestStatDescribesAnyKindOfFile(t *testing.T) {
	s := attached(t)
	s.sh("mkdir d; printf abc > d/f; chmod 640 d/f; ln -s d link; ln -s nowhere dangling; mkfifo pipe")
	stat := func(path string) *result { return s.file(wire.File{Op: wire.FileStat, Path: path}) }
	for path, want := range map[string]string{"d": "dir", "/": "dir", ".": "dir", "link": "symlink", "link/": "dir", "dangling": "symlink", "pipe": "other"} {
		require.Equal(t, want, stat(path).requireEnd(t, wire.OK, "").File.Entry.Type, path)
	}
	e := stat("d/f").File.Entry
	require.Equal(t, []any{s.path("d/f"), int64(3), uint32(0o640)}, []any{e.Path, e.Size, e.Mode})
	require.NotEmpty(t, e.Owner)
	require.Equal(t, "nowhere", stat("dangling").File.Entry.Target)
	stat("missing").requireEnd(t, wire.Failed, "not_found")
	stat("d/f/").requireEnd(t, wire.Failed, "not_directory")
}

func TestMkdirMakesParentsAndSaysWhatWasThere(t *testing.T) {
	s := attached(t)
	s.sh("touch f")
	mkdir := func(path string) *result { return s.file(wire.File{Op: wire.FileMkdir, Path: path}) }
	require.False(t, mkdir("a/b/").requireEnd(t, wire.OK, "").File.Existed)
	require.DirExists(t, s.path("a/b"))
	require.True(t, mkdir("a/b").requireEnd(t, wire.OK, "").File.Existed)
	mkdir("f").requireEnd(t, wire.Failed, "already_exists")
	mkdir("f/g").requireEnd(t, wire.Failed, "not_directory")
}

func TestMoveActsAsMvDoes(t *testing.T) {
	s := attached(t)
	s.sh("mkdir -p d full/d/x; echo 1 > a; echo 2 > b; echo 3 > d/c; ln -s b link")
	for _, c := range []struct{ from, to, reason string }{
		{"missing", "x", "not_found"}, {"d", "d/inner", "invalid_path"}, {"a", "a", "invalid_path"}, {"a", ".", "invalid_path"},
		{"d", "a", "not_directory"}, {"d", "full", "not_empty"}, {".", "../elsewhere", "permission_denied"},
	} {
		s.file(move(c.from, c.to)).requireEnd(t, wire.Failed, c.reason)
	}
	for _, c := range []struct{ from, to, lands string }{
		{"link", "new/link", "new/link"}, {"a", "b", "b"}, {"b", "d", "d/b"}, {"d/c", "made/", "made/c"}, {"d", "e", "e"},
	} {
		require.Equal(t, s.path(c.lands), s.file(move(c.from, c.to)).requireEnd(t, wire.OK, "").File.Entry.Path)
	}
	require.Equal(t, "e\nfull\nmade\nnew\n1\n3\nb\n", s.sh("ls; cat e/b made/c; readlink new/link"))
}

func TestMoveCrossesMounts(t *testing.T) {
	s := attached(t)
	other, err := os.MkdirTemp("/dev/shm", "runner")
	if err != nil {
		t.Skip("there is no second mount:", err)
	}
	defer os.RemoveAll(other)
	s.sh("mkdir -p d/inner stuck; echo x > d/inner/run; chmod 750 d/inner/run; ln -s inner/run d/link; echo y > stuck/f; mkfifo stuck/pipe")
	s.file(move("d", other)).requireEnd(t, wire.OK, "")
	s.file(move(filepath.Join(other, "d"), "back")).requireEnd(t, wire.OK, "")
	s.file(move("stuck", other)).requireEnd(t, wire.Failed, "not_regular")
	require.Equal(t, "back\nstuck\nx\ny\nback/inner/run\n", s.sh("ls; cat back/link stuck/f; find back -perm 750; ls -A "+other))
}

func TestFileRulesHoldForStatMkdirMoveAndWatch(t *testing.T) {
	s := guarded(t)
	for _, f := range []wire.File{
		{Op: wire.FileStat, Path: "repo/.env"},
		{Op: wire.FileStat, Path: "up/outside"},
		{Op: wire.FileMkdir, Path: "git/hooks/new"},
		{Op: wire.FileMkdir, Path: "up/new"},
		{Op: wire.FileWatch, Path: "up"},
		{Op: wire.FileWatch, Path: "env"},
		move("repo/.env", "shown"), move("repo", "renamed"), move("repo/.git", "aside"), move("repo/src/a", "git/hooks"),
		move("repo/src/a", "up"), move("../outside", "inside"),
	} {
		s.requireDenied(newKey(), f)
	}
	s.file(move("repo/src", "source")).requireEnd(t, wire.OK, "")

	key := s.watch(".", true)
	s.sh("echo more >> repo/.env; echo more >> source/a")
	require.Equal(t, []string{"write source/a"}, s.changesSoFar(key))
}
