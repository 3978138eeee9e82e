package runner_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/lullwake/lullwake/internal/policy"
	"github.com/lullwake/lullwake/internal/wire"
)

const attribute = "user.kept"

// tree describes all that is in a folder.
func tree(t *testing.T, dir string) map[string]string {
	found := map[string]string{}
	require.NoError(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		var content []byte
		if info.Mode().IsRegular() {
			content, _ = os.ReadFile(path)
		}
		target, _ := os.Readlink(path)
		value, stat := make([]byte, 8), info.Sys().(*syscall.Stat_t)
		_, _ = unix.Lgetxattr(path, attribute, value)
		found[path[len(dir):]] = fmt.Sprintf("%s %d:%d links=%d %q %s %s", info.Mode(), stat.Uid, stat.Gid, stat.Nlink, content, target, bytes.Trim(value, "\x00"))
		return nil
	}))
	return found
}

func TestFileCallsDoWhatAShellDoes(t *testing.T) {
	s := unprivileged(t, "027")
	setup := `mkdir -p d/e locked group; echo old | tee f d/f readonly linked locked/f theirs ours marked > setuid
		ln linked twin; ln -s d/e deep; ln -s f link; ln -s d/absent dangling; ln -s loop loop
		chmod 444 readonly; chmod 555 locked; chmod 666 theirs; chmod 4755 setuid; chmod 2775 group`
	if os.Getuid() == 0 {
		setup += fmt.Sprintf("; chown -hR %d:%[1]d .; chown 0 theirs; chgrp %d ours group; chmod 4755 setuid; chmod 2775 group", nobody, otherGroup)
	}
	t.Cleanup(func() { _ = exec.Command("chmod", "-R", "u+w", s.path("")).Run() })
	fresh := func(name string) string {
		dir := s.path(name)
		require.NoError(t, os.Mkdir(dir, 0o755))
		cmd := exec.Command("sh", "-ec", setup)
		cmd.Dir = dir
		require.NoError(t, cmd.Run())
		_ = unix.Setxattr(dir+"/marked", attribute, []byte("yes"), 0) // Not every file system has them.
		return dir
	}
	paths := strings.Fields(`f new readonly linked locked/f locked/new theirs ours marked setuid group/new link dangling loop
		deep/../f deep/../new absent/../f f/../f f/ f/. link/ d d/. d/e/.. deep deep/ /dev/null`)
	for i, action := range []struct {
		line string
		call wire.File
	}{
		{`printf n > "$0"`, wire.File{Op: wire.FileWrite, Content: []byte("n")}},
		{`printf longer > "$0"`, wire.File{Op: wire.FileWrite, Content: []byte("longer")}},
		{`printf n >> "$0"`, wire.File{Op: wire.FileWrite, Content: []byte("n"), Append: true}},
		{`grep -q old "$0" && echo newer > "$0"`, wire.File{Op: wire.FileEdit, Old: "old", New: "newer"}},
		{`cat "$0"`, wire.File{Op: wire.FileRead}},
		{`[ "$0" != deep/ ] && rm -r "$0"`, wire.File{Op: wire.FileRemove, Recursive: true}},
	} {
		byShell, byCall := fresh(fmt.Sprint("shell", i)), fresh(fmt.Sprint("call", i))
		for _, path := range paths {
			if action.call.Path = byCall + "/" + path; filepath.IsAbs(path) {
				if action.call.Path = path; action.call.Op == wire.FileRemove {
					continue
				}
			}
			want, got := s.exec(&wire.Exec{Argv: []string{"sh", "-c", action.line, path}, Dir: byShell}), s.file(action.call)
			what := strings.ReplaceAll(action.line, `"$0"`, path)
			if assert.Equal(t, want.Outcome.Outcome, got.Outcome.Outcome, "%s: %s%s", what, want.stderr, got.Message) && got.File != nil {
				assert.Equal(t, string(want.stdout), string(got.File.Content), what)
			}
			if !assert.Equal(t, tree(t, byShell), tree(t, byCall), what) {
				byShell, byCall = fresh(newKey()), fresh(newKey())
			}
		}
	}

	s.file(wire.File{Op: wire.FileWrite, Path: "made/f"}).requireEnd(t, wire.OK, "")
	assert.Equal(t, "drwxr-x---\n", s.sh("ls -ld made | cut -c1-10"))
	s.sh("mkdir -p shared/d; chmod 2775 shared shared/d")
	folders := tarOf(t, tar.Header{Typeflag: tar.TypeDir, Name: "d", Mode: 0o755}, tar.Header{Typeflag: tar.TypeDir, Name: "e", Mode: 0o755})
	s.file(wire.File{Op: wire.FileWrite, Path: "shared", Archive: true, Content: folders}).requireEnd(t, wire.OK, "")
	assert.Equal(t, "drwxr-sr-x\ndrwxr-sr-x\n", s.sh("ls -ld shared/* | cut -c1-10"), "folders go on handing down their group")
}

func TestFilesOfTheKernel(t *testing.T) {
	s := attached(t)
	s.spawn("echo $$ > pids; exec sleep 100")
	path := fmt.Sprintf("/proc/%d/oom_score_adj", s.pids(1)[0])
	s.file(wire.File{Op: wire.FileWrite, Path: path, Content: []byte("998")}).requireEnd(t, wire.OK, "")
	s.file(wire.File{Op: wire.FileEdit, Path: path, Old: "8", New: "9"}).requireEnd(t, wire.OK, "")
	read := s.file(wire.File{Op: wire.FileRead, Path: path}).requireEnd(t, wire.OK, "").File
	assert.Equal(t, "999\n", string(read.Content))
	assert.EqualValues(t, 4, read.Size)
	s.file(wire.File{Op: wire.FileWrite, Path: path, Content: []byte("1000"), Append: true}).requireEnd(t, wire.OK, "")
	assert.Contains(t, s.file(wire.File{Op: wire.FileWrite, Path: path, Content: []byte("junk")}).requireEnd(t, wire.Failed, "io_error").Message, "content")
}

func TestEditsAndEncodings(t *testing.T) {
	s := attached(t)
	for _, c := range []struct{ file, old, new, want, hint string }{
		{file: "one\r\ntwo\r\n", old: "one\ntwo", new: "1\n2\n3", want: "1\r\n2\r\n3\r\n"},
		{file: "one\r\ntwo\r\n", old: "one", new: "1\n1", want: "1\r\n1\r\ntwo\r\n"},
		{file: "one\r\ntwo\r\n", old: "\ntwo", want: "one\r\n"},
		{file: "one\r\ntwo\r\n", old: "one\r\n", new: "one\n", want: "one\ntwo\r\n"},
		{file: "one\r\ntwo\r\nthree\n", old: "one\ntwo", new: "1\n2", want: "1\r\n2\r\nthree\n"},
		{file: "one\r\ntwo\nthree\n", old: "three", new: "3\n4", want: "one\r\ntwo\n3\n4\n"},
		{file: "one", old: "one", new: "1\n2", want: "1\n2"},
		{file: "\uFEFFone\n", old: "one", new: "1", want: "\uFEFF1\n"},
		{file: "caf\xe9 one", old: "one", new: "1", want: "caf\xe9 1"},
		{file: "one\r\ntwo\nthree\n", old: "one\ntwo\nthree", hint: "line endings"},
		{file: "one\ntwo\n", old: "one\r\ntwo", hint: "line endings"},
		{file: "one\rtwo\r", old: "one\ntwo", hint: "line endings"},
		{file: "\tone two\n", old: "    one two", hint: "white space"},
		{file: "caf\xe9", old: "café", hint: "not UTF-8"},
		{file: "\xff\xfeo\x00n\x00", old: "o", new: "ab", hint: "UTF-16"},
	} {
		require.NoError(t, os.WriteFile(s.path("f"), []byte(c.file), 0o644))
		r := s.file(wire.File{Op: wire.FileEdit, Path: "f", Old: c.old, New: c.new})
		if c.hint != "" {
			assert.Equal(t, "no_match", r.Reason, "%q", c)
			assert.Contains(t, r.Message, c.hint)
			c.want = c.file
		}
		assert.Equal(t, c.want, s.read("f"), "%q: %s", c, r.Message)
	}
}

func TestNamesThatAreNotUTF8(t *testing.T) {
	s := attached(t)
	names := []string{"caf\xe9", "caf\xe8", "caf\uFFFD", "caf\uFFFDE9", "d\xff/f\xfe"}
	require.NoError(t, os.Mkdir(s.path("d\xff"), 0o755))
	require.NoError(t, os.Symlink("caf\xe9", s.path("link")))
	for _, name := range names {
		require.NoError(t, os.WriteFile(s.path(name), []byte(name), 0o644))
	}
	listed := map[string]string{}
	for _, e := range s.file(wire.File{Op: wire.FileList, Recursive: true}).File.Entries {
		switch e.Type {
		case "file":
			listed[s.text(wire.File{Path: e.Path})] = e.Path
		case "symlink":
			assert.Equal(t, "caf\xe9", s.text(wire.File{Path: e.Target}))
		case "dir":
			assert.Equal(t, "f\xfe\n", string(s.exec(&wire.Exec{Argv: []string{"sh", "-c", "echo *"}, Dir: e.Path}).stdout))
		}
	}
	large := bytes.Repeat([]byte("x"), wire.MaxInline+1)
	for _, name := range names {
		require.Contains(t, listed, name)
		s.file(wire.File{Op: wire.FileWrite, Path: listed[name], Content: large}).requireEnd(t, wire.OK, "")
		require.Len(t, s.read(name), len(large))
	}
	key := s.begin(wire.Work{File: &wire.File{Op: wire.FileRead, Path: listed["caf\xe9"]}})
	s.peek(key)
	s.restart(syscall.SIGKILL)
	require.NoError(t, s.download(key, io.Discard))
	for _, name := range names {
		s.file(wire.File{Op: wire.FileRemove, Path: listed[name]}).requireEnd(t, wire.OK, "")
		require.NoFileExists(t, s.path(name))
	}
}

func TestEverySpellingOfAPathHasOneVerdict(t *testing.T) {
	rule := policy.Rule{Deny: []string{"d/café", "d/odd\uFFFDE9"}}
	s := attachedWith(t, wire.Setup{Policy: policy.Policy{Read: rule, Write: rule}})
	s.sh(`mkdir -p d/e; ln -s d/e deep; touch café d/café "$(printf 'd/odd\351')"`)
	for _, path := range []string{"d/café", "./d//café/", "d/caf\uFFFDC3\uFFFDA9", "deep/../café", "d/absent/../café", "d/odd\uFFFDE9"} {
		for _, op := range []wire.FileOp{wire.FileRead, wire.FileWrite, wire.FileEdit, wire.FileList, wire.FileRemove} {
			s.requireDenied(newKey(), wire.File{Op: op, Path: path})
		}
	}
	assert.Len(t, s.file(wire.File{Op: wire.FileList, Path: "deep/.."}).requireEnd(t, wire.OK, "").File.Entries, 1)
}

func TestACompressedArchiveIsNamedAsSuch(t *testing.T) {
	s := attached(t)
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(tarOf(t, tar.Header{Name: "f"}))
	require.NoError(t, w.Close())
	r := s.file(wire.File{Op: wire.FileWrite, Path: ".", Archive: true, Content: packed.Bytes()})
	assert.Contains(t, r.requireEnd(t, wire.Failed, "invalid_archive").Message, "compressed")
}
