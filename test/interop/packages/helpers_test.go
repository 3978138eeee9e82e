//go:build interop

package packages

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/dev/child"
	"github.com/lullwake/lullwake/test/harness"
)

const (
	root = "../../.."
	// tag is the release that the tests make, and committed the date of its commit.
	tag       = "v0.99.1"
	committed = "2026-01-02T03:04:05Z"
)

// command prepares a program without the settings of the make that runs the tests.
func command(t *testing.T, dir string, argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = dir, append(harness.Environ(), "MAKEFLAGS=", "MAKELEVEL=", "VERSION=", "REGISTRY=", "PLATFORMS=", "PUSH=")
	return cmd
}

func with(cmd *exec.Cmd, env ...string) *exec.Cmd {
	cmd.Env = append(cmd.Env, env...)
	return cmd
}

// run returns the standard output of a command that must succeed.
func run(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	require.NoError(t, err, "%s\n%s%s", cmd, stdout, &stderr)
	return strings.TrimSpace(string(stdout))
}

// refusal returns what a command that must fail has to say.
func refusal(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	output, err := cmd.CombinedOutput()
	require.Error(t, err, "%s\n%s", cmd, output)
	return string(output)
}

// start runs a server until it is stopped or the test ends, and shows its output if the test fails.
func start(t *testing.T, name string, cmd *exec.Cmd) *child.Process {
	t.Helper()
	log, err := os.CreateTemp(t.TempDir(), name)
	require.NoError(t, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	// The test's context ends before its clean-up, which would kill what has to stop in good order.
	if cmd.Cancel != nil {
		cmd.Cancel = func() error { return nil }
	}
	process, err := child.Start(cmd)
	require.NoError(t, err, "start %s", name)
	t.Cleanup(func() {
		_ = process.Stop(harness.Patience) // Tests that care how it ends stop it themselves.
		output := read(t, log.Name())
		if err := harness.Crash(name, output); err != nil {
			t.Error(err)
		}
		if t.Failed() {
			t.Logf("--- the end of the output of %s ---\n%s", name, output[max(0, len(output)-2000):])
		}
	})
	return process
}

// await waits until a running server passes a check.
func await(t *testing.T, name string, server *child.Process, check func() error) {
	t.Helper()
	deadline := time.Now().Add(harness.Patience)
	for err := check(); err != nil; err = check() {
		select {
		case <-server.Done():
			t.Fatalf("%s ended: %v", name, server.Wait())
		case <-time.After(100 * time.Millisecond):
			require.True(t, time.Now().Before(deadline), "%s is not ready: %v", name, err)
		}
	}
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(content)
}

func write(t *testing.T, path, content string, mode fs.FileMode) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(content), mode))
}

// commit makes dir a repository whose one commit is tagged as a release.
func commit(t *testing.T, dir string) {
	t.Helper()
	for _, args := range [][]string{{"init"}, {"add", "--all"}, {"commit", "--message=Release"}, {"tag", tag}} {
		run(t, with(command(t, dir, append([]string{"git", "-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...),
			"GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_AUTHOR_DATE="+committed, "GIT_COMMITTER_DATE="+committed))
	}
}

// snapshot returns a repository with the checkout's files as they are now, committed or not.
func snapshot(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	names := run(t, command(t, root, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"))
	for name := range strings.SplitSeq(strings.Trim(names, "\x00"), "\x00") {
		info, err := os.Stat(filepath.Join(root, name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		require.NoError(t, err)
		write(t, filepath.Join(dir, name), read(t, root, name), info.Mode())
	}
	commit(t, dir)
	return dir
}

// elsewhere returns a clone of a repository, and the settings of a machine unlike this one.
func elsewhere(t *testing.T, repository string) (dir string, env []string) {
	t.Helper()
	dir = filepath.Join(t.TempDir(), "another place")
	run(t, command(t, repository, "sh", "-c", `umask 077 && git clone . "$1"`, "sh", dir))
	return dir, []string{"TZ=Asia/Tokyo", "CGO_ENABLED=1", "GOFLAGS=-tags=netgo", "GOAMD64=v2", "GOARM64=v8.1"}
}

type tarFile struct {
	*tar.Header
	content []byte
}

func untar(t *testing.T, archive io.Reader) map[string]tarFile {
	t.Helper()
	files := map[string]tarFile{}
	for r := tar.NewReader(archive); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		require.NoError(t, err)
		content, err := io.ReadAll(r)
		require.NoError(t, err)
		files[header.Name] = tarFile{header, content}
	}
}

// tool builds a command of test/cmd.
func tool(t *testing.T, name string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	run(t, command(t, root, "go", "build", "-o", path, "./test/cmd/"+name))
	return path
}
