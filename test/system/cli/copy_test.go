package cli_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (u *user) path(name string) string { return filepath.Join(u.dir, name) }

func (u *user) write(name, content string, mode fs.FileMode) {
	require.NoError(u, os.MkdirAll(filepath.Dir(u.path(name)), 0o755))
	require.NoError(u, os.WriteFile(u.path(name), []byte(content), mode))
	require.NoError(u, os.Chmod(u.path(name), mode))
}

// tree describes everything at and below name.
func (u *user) tree(name string) map[string]string {
	found := map[string]string{}
	require.NoError(u, filepath.Walk(u.path(name), func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		var content string
		switch {
		case info.Mode().IsRegular():
			data, err := os.ReadFile(path)
			require.NoError(u, err)
			content = info.Mode().String() + " " + checksum(u, strings.NewReader(string(data)))
		case info.IsDir():
			content = info.Mode().String()
		default:
			content, err = os.Readlink(path)
		}
		found[strings.TrimPrefix(path, u.path(name))] = content
		return err
	}))
	return found
}

func (u *user) cp(from, to string) *run {
	session := strings.NewReplacer("S:", u.name+":")
	return u.command("cp", session.Replace(from), session.Replace(to))
}

func TestCopyAFileAsCpWould(t *testing.T) {
	u := newUser(t)
	u.write("run.sh", "#!/bin/sh\necho ran\n", 0o750)
	u.sh("mkdir old")
	for _, to := range []string{"S:", "S:old", "S:new/", "S:renamed", "S:renamed"} {
		u.cp("run.sh", to).ok()
	}
	assert.Equal(t, strings.Repeat("ran\n", 4), u.sh("./run.sh && old/run.sh && new/run.sh && ./renamed"))

	require.NoError(t, os.Mkdir(u.path("old"), 0o755))
	u.write("replaced", "a longer text than that of the script", 0o600)
	for to, want := range map[string]string{"old": "old/run.sh", "new/": "new/run.sh", "replaced": "replaced"} {
		u.cp("S:run.sh", to).ok()
		assert.Equal(t, u.tree("run.sh"), u.tree(want), to)
	}

	u.cp("-", "S:piped").with(strings.NewReader("\x00\xff")).ok()
	assert.Equal(t, "\x00\xff", u.cp("S:piped", "-").ok())
	assert.JSONEq(t, `{"path":"piped","bytes":2}`, u.command("cp", "-o", "json", u.name+":piped", ".").ok())

	assert.Contains(t, u.cp("S:missing", "x").fails(1), "not_found")
	assert.NoFileExists(t, u.path("x"))
	assert.Contains(t, u.cp("missing", "S:x").fails(1), "no such file")
}

func TestAnUploadNeedsNoRightToRead(t *testing.T) {
	u := newUser(t)
	u.command("open", u.name, "--profile", "blind").ok()
	u.write("note", "hello", 0o644)
	u.cp("note", "S:copy").ok()
	assert.Equal(t, "hello", u.sh("cat copy"))
	assert.Contains(t, u.cp("S:copy", "back").fails(1), "tools.read")
}

func TestCopyAFolderThereAndBack(t *testing.T) {
	u := newUser(t)
	u.write("src/bin/tool", "x", 0o755)
	u.write("src/-a b\n€$(x)", "", 0o600)
	u.write("src/.big", strings.Repeat("0123456789", 100_000), 0o444)
	require.NoError(t, os.Mkdir(u.path("src/empty"), 0o700))
	require.NoError(t, os.Symlink("bin/tool", u.path("src/link")))

	u.cp("src", "S:").ok()
	u.cp("src", "S:named").ok()
	u.cp("src", "S:named").ok()
	u.cp("src/.", "S:named/src").ok()
	assert.Equal(t, "./named/bin/tool\n./named/src/bin/tool\n./src/bin/tool\n", u.sh("find . -name tool | sort"))

	for i, from := range []string{"S:src", "S:named/src/"} {
		back := fmt.Sprint("back", i)
		u.cp(from, back).ok()
		assert.Equal(t, u.tree("src"), u.tree(back))
		u.cp(from, back).ok()
		assert.Equal(t, u.tree("src"), u.tree(back+"/src"))
	}
}

func TestADownloadStaysInsideItsDestination(t *testing.T) {
	u := newUser(t)
	u.write("outside/f", "mine", 0o644)
	before := u.tree("outside")
	u.sh("mkdir first && ln -s ../outside first/sub && ln -s ../outside/f first/f")
	u.sh("mkdir -p second/sub && echo theirs > second/sub/f && echo theirs > second/f")
	u.cp("S:first", "dest").ok()

	assert.Contains(t, u.cp("S:second/sub", "dest").fails(1), "symlink")
	assert.Contains(t, u.cp("S:second/f", "dest").fails(1), "symlink")
	assert.Contains(t, u.cp("S:second/.", "dest").fails(1), "sub")
	assert.Equal(t, before, u.tree("outside"))
}

func TestCtrlCWhileAWriteIsQueued(t *testing.T) {
	u := newUser(t)
	blocker := u.exec("--", "echo up; sleep 600").start().awaitStdout("up")
	queued, err := u.stack.Conn.SubscribeSync(u.probe.InSubject())
	require.NoError(t, err)
	defer func() { assert.NoError(t, queued.Unsubscribe()) }()
	require.NoError(t, u.stack.Conn.Flush())
	interrupt := func(r *run) string {
		r.with(noise(1 << 20)).start()
		_, err := queued.NextMsgWithContext(u.ctx)
		require.NoError(t, err)
		return r.interrupt().fails(130)
	}
	assert.Contains(t, interrupt(u.cp("-", "S:f")), "may still be made")
	interrupt(u.exec("--", "cat"))
	blocker.interrupt().exits(130)
	assert.NotContains(t, u.sh("ls -A"), "stdin")
}
