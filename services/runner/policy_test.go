package runner_test

import (
	"archive/tar"
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/policy"
	"github.com/lullwake/lullwake/internal/wire"
)

// guarded returns a sandbox whose files have rules, and whose commands have none.
func guarded(t *testing.T) *sandbox {
	s := attachedWith(t, wire.Setup{Policy: policy.Policy{
		Read:  policy.Rule{Allow: []string{"."}, Deny: []string{"**/.env"}},
		Write: policy.Rule{Allow: []string{"."}, Deny: []string{"repo/.git/hooks"}},
	}})
	s.sh(`mkdir -p repo/.git/hooks repo/src; echo secret > repo/.env; echo hook > repo/.git/hooks/push; echo code > repo/src/a
		echo outside > ../outside; ln -s repo/.env env; ln -s repo/.git git; ln -s .. up; ln -s repo/.git/hooks/new dangling; ln -s loop loop`)
	return s
}

func (s *sandbox) requireDenied(key string, f wire.File) {
	s.t.Helper()
	err := s.Start(s.t.Context(), wire.Work{Key: key, File: &f})
	require.Error(s.t, err, "%s %s", f.Op, f.Path)
	requireFailure(s.t, "denied", err)
}

func TestFileRulesFollowSymlinks(t *testing.T) {
	s := guarded(t)
	for _, f := range []wire.File{
		{Op: wire.FileRead, Path: "repo/.env"},
		{Op: wire.FileRead, Path: s.path("repo/src/../.env")},
		{Op: wire.FileRead, Path: "env"},
		{Op: wire.FileRead, Path: "up/outside"},
		{Op: wire.FileRead, Path: "repo", Archive: true},
		{Op: wire.FileList, Path: "up"},
		{Op: wire.FileEdit, Path: "env", Old: "secret", New: "guess"},
		{Op: wire.FileEdit, Path: "git/hooks/push", Old: "hook"},
		{Op: wire.FileWrite, Path: "git/hooks/push", Append: true, Content: []byte("x")},
		{Op: wire.FileWrite, Path: "dangling"},
		{Op: wire.FileWrite, Path: "../outside"},
		{Op: wire.FileRemove, Path: "git/hooks/push"},
		{Op: wire.FileRemove, Path: "repo", Recursive: true},
	} {
		s.requireDenied(newKey(), f)
	}
	require.Equal(t, "push\nsecret\nhook\ncode\noutside\n", s.sh("ls git/hooks; cat env git/hooks/push repo/src/a ../outside"))

	var listed []string
	for _, e := range s.file(wire.File{Op: wire.FileList, Path: "repo", Recursive: true}).requireEnd(t, wire.OK, "").File.Entries {
		listed = append(listed, e.Path)
	}
	require.Equal(t, []string{".git", ".git/hooks", ".git/hooks/push", "src", "src/a"}, listed)
	require.Equal(t, "hook\n", s.text(wire.File{Op: wire.FileRead, Path: "git/hooks/push"}))
	s.file(wire.File{Op: wire.FileWrite, Path: "git/config"}).requireEnd(t, wire.OK, "")
	s.file(wire.File{Op: wire.FileWrite, Path: "loop"}).requireEnd(t, wire.Failed, "invalid_path")
	s.file(wire.File{Op: wire.FileRemove, Path: "git", Recursive: true}).requireEnd(t, wire.OK, "")
	s.file(wire.File{Op: wire.FileRemove, Path: "repo/src", Recursive: true}).requireEnd(t, wire.OK, "")
	require.Equal(t, "hook\n", s.read("repo/.git/hooks/push"))
}

func tarOf(t *testing.T, entries ...tar.Header) []byte {
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	for _, h := range entries {
		require.NoError(t, w.WriteHeader(&h))
	}
	require.NoError(t, w.Close())
	return b.Bytes()
}

func TestAnArchiveIsJudgedWholeBeforeItIsUnpacked(t *testing.T) {
	s := guarded(t)
	first := tar.Header{Name: "first", Mode: 0o644}
	for _, content := range [][]byte{
		tarOf(t, first, tar.Header{Name: "repo/.git/hooks/new"}),
		tarOf(t, first, tar.Header{Name: "git/hooks/new"}),
		tarOf(t, first, tar.Header{Name: "via", Typeflag: tar.TypeSymlink, Linkname: "repo/.git"}, tar.Header{Name: "via/hooks/new"}),
		tarOf(t, first, tar.Header{Name: "repo/.git", Typeflag: tar.TypeSymlink, Linkname: "src"}),
		tarOf(t, first, tar.Header{Name: "copy", Typeflag: tar.TypeLink, Linkname: "repo/.env"}),
	} {
		s.requireDenied(newKey(), wire.File{Op: wire.FileWrite, Path: ".", Archive: true, Content: content})
		key := newKey()
		require.NoError(t, s.upload(key, content))
		s.requireDenied(key, wire.File{Op: wire.FileWrite, Path: ".", Archive: true, Uploaded: true})
	}
	require.NoFileExists(t, s.path("first"))
	require.Empty(t, s.staged())
	s.uploadTo(wire.File{Path: "repo", Archive: true}, tarOf(t, first)).requireEnd(t, wire.OK, "")
	require.FileExists(t, s.path("repo/first"))
}

func TestANewPolicyAppliesToWorkThatHasNotBegun(t *testing.T) {
	s := attached(t)
	running := wire.Work{Key: newKey(), Exec: shell("until [ -e go ]; do sleep 0.01; done")}
	s.begin(running)
	off := policy.Rule{Off: true}
	s.setup.Policy = policy.Policy{Exec: off, Write: off}
	s.attach()
	s.begin(running)
	requireFailure(t, "denied", s.Start(t.Context(), wire.Work{Key: newKey(), Exec: shell("touch go")}))
	requireFailure(t, "denied", s.upload(newKey(), make([]byte, 4<<20)))
	require.Empty(t, s.staged())

	s.setup.Policy = policy.Policy{}
	s.attach()
	s.sh("touch go")
	s.wait(running.Key).requireEnd(t, wire.OK, "")
}
