package runner_test

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/wire"
)

func (s *sandbox) upload(key string, content []byte) error {
	return s.Upload(s.t.Context(), key, bytes.NewReader(content), int64(len(content)), fmt.Sprintf("%x", sha256.Sum256(content)))
}

func (s *sandbox) uploadTo(f wire.File, content []byte) *result {
	key := newKey()
	require.NoError(s.t, s.upload(key, content))
	f.Op, f.Uploaded = wire.FileWrite, true
	return s.wait(s.begin(wire.Work{Key: key, File: &f}))
}

func (s *sandbox) download(key string, w io.Writer) error {
	content, err := s.Download(s.t.Context(), key)
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.Copy(w, content)
	return err
}

// fetch reads into w, inline or by download.
func (s *sandbox) fetch(f wire.File, w io.Writer) {
	s.t.Helper()
	f.Op = wire.FileRead
	key := s.begin(wire.Work{File: &f})
	r := s.peek(key).requireEnd(s.t, wire.OK, "")
	if _, _ = w.Write(r.File.Content); r.File.Download {
		require.NoError(s.t, s.download(key, w))
	}
	s.Ack(r.offset)
}

func (s *sandbox) text(f wire.File) string {
	var b strings.Builder
	s.fetch(f, &b)
	return b.String()
}

func (s *sandbox) roundTrip(size int64) {
	content := func() io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }
	want, got, key := sha256.New(), sha256.New(), newKey()
	_, _ = io.Copy(want, content())
	require.NoError(s.t, s.Upload(s.t.Context(), key, content(), size, fmt.Sprintf("%x", want.Sum(nil))))
	r := s.wait(s.begin(wire.Work{Key: key, File: &wire.File{Op: wire.FileWrite, Path: "big", Uploaded: true}}))
	require.Equal(s.t, size, r.requireEnd(s.t, wire.OK, "").File.Size)
	s.fetch(wire.File{Path: "big"}, got)
	require.Equal(s.t, want.Sum(nil), got.Sum(nil), "%d bytes", size)
}

func (s *sandbox) staged() []os.DirEntry {
	entries, err := os.ReadDir(filepath.Join(s.root, "journal", "staging"))
	require.NoError(s.t, err)
	return entries
}

func TestSizeCliffs(t *testing.T) {
	s := attached(t)
	for _, size := range []int{0, 20 << 10, wire.MaxInline, wire.MaxInline + 1, 130 << 10, 1<<20 + 1, 2<<20 + 1} {
		s.roundTrip(int64(size))
		content := strings.Repeat("\x00", size)
		s.file(wire.File{Op: wire.FileWrite, Path: "f", Content: []byte(content)}).requireEnd(t, wire.OK, "")
		require.True(t, content == s.text(wire.File{Path: "f"}), "%d bytes", size)
	}
	require.Empty(t, s.staged())
}

func TestWrite(t *testing.T) {
	s := attached(t)
	write := func(f wire.File, content string) wire.FileOutcome {
		f.Op, f.Content = wire.FileWrite, []byte(content)
		o := *s.file(f).requireEnd(t, wire.OK, "").File
		require.Equal(t, o.Size, o.Entry.Size)
		o.Entry = nil
		return o
	}
	require.Equal(t, wire.FileOutcome{Size: 3, Mode: 0o644}, write(wire.File{Path: "a/b/f"}, "one"))
	reader, err := os.Open(s.path("a/b/f"))
	require.NoError(t, err)
	defer reader.Close()
	require.Equal(t, wire.FileOutcome{Size: 2, Mode: 0o777}, write(wire.File{Path: "a/b/f", Mode: new(uint32(0o777))}, "22"))
	old, _ := io.ReadAll(reader)
	require.Equal(t, "one", string(old), "a write replaces the file whole")
	require.Equal(t, wire.FileOutcome{Size: 1, Mode: 0o777}, write(wire.File{Path: s.path("a/b/f")}, "3"))
	require.Equal(t, wire.FileOutcome{Size: 2, Mode: 0o777}, write(wire.File{Path: "a/b/f", Append: true}, "4"))
	require.Equal(t, wire.FileOutcome{Size: 1, Mode: 0o644}, write(wire.File{Path: "new/log", Append: true}, "5"))
	s.uploadTo(wire.File{Path: "new/log", Append: true}, []byte("6")).requireEnd(t, wire.OK, "")
	require.Equal(t, "3456", s.sh("test -x a/b/f && cat a/b/f new/log"))

	s.sh("ln -s a/b short; ln -s ../made/target a/b/link")
	write(wire.File{Path: "short/link"}, "through")
	require.Equal(t, "through", s.sh("test -L a/b/link && cat a/made/target"))
}

func TestReadRanges(t *testing.T) {
	s := attached(t)
	all := s.sh("seq 100000 | tee f")
	require.Equal(t, all[5:9], s.text(wire.File{Path: "f", Offset: 5, Length: new(int64(4)), MaxSize: 4}))
	require.Equal(t, all[7:300007], s.text(wire.File{Path: "f", Offset: 7, Length: new(int64(300000))}))
	require.Equal(t, all[len(all)-3:], s.text(wire.File{Path: "f", Offset: int64(len(all) - 3), Length: new(int64(1<<63 - 1))}))
	require.Empty(t, s.text(wire.File{Path: "f", Length: new(int64(0))}))
	require.Empty(t, s.text(wire.File{Path: "f", Offset: 1<<63 - 1}))
	require.Empty(t, s.text(wire.File{Path: "f", Offset: 1 << 30}))
	if want, err := os.ReadFile("/proc/version"); err == nil {
		require.Equal(t, string(want), s.text(wire.File{Path: "/proc/version"}), "a file that claims to be empty")
	}
}

func TestEditsAtOnceAllApply(t *testing.T) {
	s := attached(t)
	s.sh("seq -f '<%g>' 20 > f; chmod 700 f")
	var keys []string
	for i := range 20 {
		keys = append(keys, s.begin(wire.Work{File: &wire.File{Op: wire.FileEdit, Path: "f", Old: fmt.Sprintf("<%d>", i+1), New: fmt.Sprint(i + 1)}}))
	}
	for _, key := range keys {
		require.EqualValues(t, 0o700, s.wait(key).requireEnd(t, wire.OK, "").File.Mode)
	}
	require.Equal(t, s.sh("seq 20"), s.read("f"))
}

func TestEditDoesNotUndoAWrite(t *testing.T) {
	s := attached(t)
	for range 2 {
		// The size keeps the edit busy while the write starts.
		s.sh("(echo old; head -c 15000000 /dev/zero) > f")
		edit := s.begin(wire.Work{File: &wire.File{Op: wire.FileEdit, Path: "f", Old: "old", New: "new"}})
		s.file(wire.File{Op: wire.FileWrite, Path: "f", Content: []byte("written")}).requireEnd(t, wire.OK, "")
		s.wait(edit)
		require.True(t, s.read("f") == "written", "in either order, the write's content stands")
	}
}

func TestFileFailures(t *testing.T) {
	s := attached(t)
	s.sh("mkdir -p d/e; printf aaab > f; mkfifo fifo; ln -s loop loop; ln -s .. up")
	const read, write, edit, list, remove = wire.FileRead, wire.FileWrite, wire.FileEdit, wire.FileList, wire.FileRemove
	for reason, cases := range map[string][]wire.File{
		"not_found":     {{Op: read, Path: "no"}, {Op: edit, Path: "no"}, {Op: list, Path: "no"}, {Op: remove, Path: "no", Recursive: true}},
		"is_directory":  {{Op: read, Path: "d"}, {Op: write, Path: "d"}, {Op: write, Path: "new/"}, {Op: write, Path: "d", Append: true}, {Op: edit, Path: "d"}},
		"not_directory": {{Op: list, Path: "f"}, {Op: list, Path: "fifo"}, {Op: write, Path: "f/g"}, {Op: read, Path: "f", Archive: true}, {Op: read, Path: "fifo", Archive: true}, {Op: write, Path: "fifo", Archive: true}},
		"not_regular":   {{Op: read, Path: "fifo"}, {Op: read, Path: "/dev/zero"}, {Op: write, Path: "fifo"}, {Op: write, Path: "fifo", Append: true}, {Op: edit, Path: "fifo"}},
		"not_empty":     {{Op: remove, Path: "d"}},
		"no_match":      {{Op: edit, Path: "f", Old: "c"}},
		"many_matches":  {{Op: edit, Path: "f", Old: "a"}, {Op: edit, Path: "f", Old: "aa"}},
		"invalid_path":  {{Op: write, Path: "loop"}, {Op: read, Path: "a\x00b"}, {Op: read, Path: strings.Repeat("é", 9000)}},
		"too_large": {
			{Op: read, Path: "f", MaxSize: 3}, {Op: write, Path: "f", Content: []byte("ab"), MaxSize: 1}, {Op: read, Path: "d", Archive: true, MaxSize: 600},
			{Op: write, Path: "f", Content: []byte("a"), Append: true, MaxSize: 4}, {Op: edit, Path: "f", Old: "b", New: "bb", MaxSize: 4},
		},
		"permission_denied": {
			{Op: remove, Recursive: true}, {Op: remove, Path: "d/..", Recursive: true}, {Op: remove, Path: "..", Recursive: true},
			{Op: remove, Path: "up/workspace", Recursive: true}, {Op: remove, Path: "../journal", Recursive: true}, {Op: remove, Path: "up/journal/log"},
		},
		"invalid_archive": {{Op: write, Path: "d", Archive: true, Content: []byte("not a tar")}},
		"upload_missing":  {{Op: write, Path: "f", Uploaded: true}},
		"unsupported":     {{Op: "chown", Path: "f"}},
	} {
		for _, f := range cases {
			r := s.file(f)
			require.Equal(t, wire.Failed+" "+reason, r.Outcome.Outcome+" "+r.Reason, "%s %.20s: %s", f.Op, f.Path, r.Message)
			require.Contains(t, r.Message, "cannot "+string(f.Op))
		}
	}
	require.Equal(t, "aaab", s.read("f"))
	require.Empty(t, s.staged())
}

const nobody, otherGroup = 65534, 65533

// unprivileged returns a sandbox whose runner is not root, and has the given umask.
func unprivileged(t *testing.T, umask string) *sandbox {
	t.Parallel()
	s := newSandbox(t)
	var user *syscall.Credential
	program := self()
	if os.Getuid() == 0 {
		require.NoError(t, runnerCommand("install", s.dir).Run())
		require.NoError(t, os.Chown(s.dir, nobody, nobody))
		program, user = filepath.Join(s.dir, "lullwake-runner"), &syscall.Credential{Uid: nobody, Gid: nobody, Groups: []uint32{otherGroup}}
	}
	s.prepare = func(cmd *exec.Cmd) {
		cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", "umask " + umask + `; exec "$@"`, "sh", program}, cmd.Args[1:]...)
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: user}
	}
	s.serve()
	s.attach()
	return s
}

func TestWithoutPrivileges(t *testing.T) {
	s := unprivileged(t, "022")
	s.sh("mkdir -p d/closed d/readonly; touch d/secret d/closed/f d/readonly/f; chmod 0 d/secret d/closed; chmod 555 d/readonly")
	s.file(wire.File{Op: wire.FileRead, Path: "d/secret"}).requireEnd(t, wire.Failed, "permission_denied")
	s.file(wire.File{Op: wire.FileWrite, Path: "d/readonly/g"}).requireEnd(t, wire.Failed, "permission_denied")
	require.True(t, s.file(wire.File{Op: wire.FileList, Path: "d", Recursive: true}).File.Truncated, "a folder could not be read")
	s.file(wire.File{Op: wire.FileRemove, Path: "d", Recursive: true}).requireEnd(t, wire.OK, "")
	require.Empty(t, s.sh("ls -A"))

	key := s.spawn(`(env -i $(command -v setsid) sh -c 'echo $$ > pids; exec sleep 100' &); sleep 100`)
	pids := s.pids(1)
	require.NoError(t, s.Cancel(t.Context(), key))
	s.wait(key).requireEnd(t, wire.Cancelled, "")
	requireDead(t, pids)
}

func TestListAndRemove(t *testing.T) {
	s := attached(t)
	s.sh("mkdir -p a/empty keep; touch keep/f; printf abc > a.txt; chmod 640 a.txt; ln -s ../keep a/link; mkfifo a/fifo")
	listing := func(f wire.File) (lines []string) {
		f.Op = wire.FileList
		for _, e := range s.file(f).requireEnd(t, wire.OK, "").File.Entries {
			lines = append(lines, strings.TrimSpace(e.Path+" "+e.Type+" "+e.Target))
		}
		return lines
	}
	require.Equal(t, []string{"a dir", "a.txt file", "a/empty dir", "a/fifo other", "a/link symlink ../keep", "keep dir", "keep/f file"}, listing(wire.File{Recursive: true}))
	require.Equal(t, []string{"f file"}, listing(wire.File{Path: "a/link"}))
	info, err := os.Stat(s.path("a.txt"))
	require.NoError(t, err)
	owner, group, _ := strings.Cut(s.sh(`printf %s:%s "$(id -un)" "$(id -gn)"`), ":")
	require.Equal(t, wire.Entry{Path: "a.txt", Type: "file", Size: 3, Mode: 0o640, Modified: info.ModTime().UTC(), Owner: owner, Group: group},
		s.file(wire.File{Op: wire.FileList}).File.Entries[1])

	for _, f := range []wire.File{{Path: "a.txt"}, {Path: "a/empty"}, {Path: "a", Recursive: true}} {
		f.Op = wire.FileRemove
		s.file(f).requireEnd(t, wire.OK, "")
	}
	require.Equal(t, []string{"keep dir", "keep/f file"}, listing(wire.File{Recursive: true}))
}

func TestLongListingIsCutToFit(t *testing.T) {
	s := attached(t)
	s.sh("mkdir d; touch z")
	for i := range 1500 {
		require.NoError(t, os.WriteFile(s.path(fmt.Sprintf("d/%04d%s", i, strings.Repeat("\x01", 200))), nil, 0o644))
	}
	listing := s.file(wire.File{Op: wire.FileList, Recursive: true}).requireEnd(t, wire.OK, "").File
	require.True(t, listing.Truncated)
	require.Greater(t, len(listing.Entries), 100)
	require.Contains(t, listing.Entries[1].Path, "d/0000")
	require.Equal(t, "z", listing.Entries[len(listing.Entries)-1].Path, "the top level is whole")
	s.file(wire.File{Op: wire.FileRemove, Path: "d", Recursive: true}).requireEnd(t, wire.OK, "")
}

func TestUploadsAreCheckedAndCleanedUp(t *testing.T) {
	s := attached(t)
	requireFailure(t, "checksum_mismatch", s.Upload(t.Context(), newKey(), strings.NewReader("abc"), 3, strings.Repeat("0", 64)))
	require.Empty(t, s.staged())

	key := newKey()
	require.NoError(t, s.upload(key, []byte("first")))
	require.NoError(t, s.upload(key, []byte("second")))
	require.Len(t, s.staged(), 1)
	s.attach()
	eventually(t, "the old attachment's upload is gone", func() bool { return len(s.staged()) == 0 })
	require.NoError(t, s.upload(key, []byte("third")))
	s.restart(syscall.SIGKILL)
	require.Empty(t, s.staged())
}

func TestDownloadLastsUntilAcknowledged(t *testing.T) {
	s := attached(t)
	all := s.sh("seq 100000 | tee kept replaced > rewritten; cat kept")
	keys := map[string]string{}
	for _, name := range []string{"kept", "replaced", "rewritten"} {
		keys[name] = s.begin(wire.Work{File: &wire.File{Op: wire.FileRead, Path: name}})
		require.True(t, s.peek(keys[name]).File.Download)
	}
	s.peek(s.spawn("echo new > new; mv new replaced; echo short > rewritten"))
	requireWhole := func(name string) {
		var b strings.Builder
		require.NoError(t, s.download(keys[name], &b))
		require.True(t, all == b.String())
	}
	requireWhole("kept")
	requireWhole("kept")
	requireWhole("replaced")
	requireFailure(t, "changed", s.download(keys["rewritten"], io.Discard))

	s.restart(syscall.SIGKILL)
	requireWhole("kept")
	requireFailure(t, "changed", s.download(keys["replaced"], io.Discard))
	s.wait(keys["kept"])
	requireFailure(t, "download_missing", s.download(keys["kept"], io.Discard))
}

func TestArchives(t *testing.T) {
	s := attached(t)
	s.sh("mkdir -p from/empty; echo x > from/run; chmod 750 from/run; chmod 700 from/empty; ln -s run from/link")
	const describe = "; find . | sort | xargs ls -ld | cut -c1-10; cat run link big | cksum"
	for _, grow := range []string{": > from/big", "seq 200000 > from/big"} {
		s.sh(grow + "; rm -rf to")
		s.uploadTo(wire.File{Path: "to/here", Archive: true}, []byte(s.text(wire.File{Path: "from", Archive: true}))).requireEnd(t, wire.OK, "")
		require.Equal(t, s.sh("cd from"+describe), s.sh("cd to/here"+describe))
	}

	key := s.begin(wire.Work{File: &wire.File{Op: wire.FileRead, Path: "from", Archive: true, MaxSize: 1 << 20}})
	s.peek(key)
	requireFailure(t, "too_large", s.download(key, io.Discard))

	var hostile bytes.Buffer
	w := tar.NewWriter(&hostile)
	require.NoError(t, w.WriteHeader(&tar.Header{Name: "../outside"}))
	require.NoError(t, w.Close())
	s.file(wire.File{Op: wire.FileWrite, Path: "to", Archive: true, Content: hostile.Bytes()}).requireEnd(t, wire.Failed, "invalid_archive")
	require.NoFileExists(t, s.path("outside"))
}
