//go:build interop

package packages

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/dev/connection"
	"github.com/lullwake/lullwake/internal/dev/temporal"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

func TestTheArchiveRunsASession(t *testing.T) {
	t.Parallel()
	const platform = runtime.GOOS + "/" + runtime.GOARCH
	const archive = "lullwake_" + tag + "_" + runtime.GOOS + "_" + runtime.GOARCH + ".tar.gz"
	source := snapshot(t)
	run(t, command(t, source, "make", "dist", "PLATFORMS="+platform))
	sums := read(t, source, "dist/checksums.txt")
	assert.Equal(t, fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(read(t, source, "dist", archive))), archive), sums)

	clone, env := elsewhere(t, source)
	run(t, with(command(t, clone, tool(t, "dist"), "-platforms="+platform), env...))
	assert.Equal(t, sums, read(t, clone, "dist/checksums.txt"), "another machine made another archive")

	unpacked := t.TempDir()
	run(t, command(t, unpacked, "tar", "-xzf", filepath.Join(source, "dist", archive)))
	assert.Equal(t, read(t, root, "LICENSE"), read(t, unpacked, "LICENSE"))
	assertNoticesCover(t, read(t, unpacked, "THIRD_PARTY_NOTICES"), filepath.Join(unpacked, "lullwake"))
	require.NoError(t, os.RemoveAll(source))
	runASession(t, filepath.Join(unpacked, "lullwake"))
}

func TestGoInstallRunsASession(t *testing.T) {
	t.Parallel()
	const module = "github.com/lullwake/lullwake"
	source, bin, modules := snapshot(t), t.TempDir(), t.TempDir()
	run(t, with(command(t, root, "go", "mod", "download"), "GOWORK=off"))
	// The made-up release must stay out of the user's module cache, so that cache is the proxy
	// of an empty one. With -trimpath, what has been compiled is used again.
	downloads := filepath.Join(run(t, command(t, root, "go", "env", "GOMODCACHE")), "cache", "download")
	run(t, with(command(t, bin, "go", "install", module+"/cmd/lullwake@latest"),
		"GOBIN="+bin, "GOMODCACHE="+modules, "GOPROXY=file://"+downloads, "GOPRIVATE="+module, "GOSUMDB=off",
		"CGO_ENABLED=0", "GOFLAGS=-trimpath -modcacherw", "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+source+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module))

	require.NoError(t, os.RemoveAll(source))
	require.NoError(t, os.RemoveAll(modules))
	runASession(t, filepath.Join(bin, "lullwake"))
}

// runASession does what the README says, in an empty home folder and with no Go on PATH.
func runASession(t *testing.T, lullwake string) {
	t.Helper()
	// The one thing that is borrowed: the Temporal server, which dev would take minutes to build.
	server, err := temporal.Pinned(t.Context(), os.Stderr)
	require.NoError(t, err)
	home := t.TempDir()
	cli := func(args ...string) *exec.Cmd {
		cmd := command(t, home, append([]string{lullwake}, args...)...)
		cmd.Env = []string{"HOME=" + home, "PATH=" + home, "XDG_CACHE_HOME=" + filepath.Dir(filepath.Dir(server))}
		return cmd
	}
	assert.Equal(t, "lullwake version "+tag, run(t, cli("--version")))

	dir := filepath.Join(home, ".lullwake")
	dev := start(t, "dev", cli("dev", "--nats-port=0", "--http-port=0"))
	await(t, "dev", dev, func() error {
		_, err := connection.Read(dir)
		return err
	})
	sleepAndWake(t, cli, func() {})
	require.NoError(t, dev.Stop(harness.Patience))
}

// sleepAndWake runs a session from start to finish, and calls meanwhile as it sleeps.
func sleepAndWake(t *testing.T, cli func(args ...string) *exec.Cmd, meanwhile func()) {
	t.Helper()
	state := func() events.State {
		var status struct{ State events.State }
		require.NoError(t, json.Unmarshal([]byte(run(t, cli("status", "demo", "-o", "json"))), &status))
		return status.State
	}
	run(t, cli("exec", "demo", "--", "echo hi > note"))
	run(t, cli("suspend", "demo"))
	assert.Equal(t, events.StateSuspended, state())
	meanwhile()
	assert.Equal(t, "hi", run(t, cli("exec", "demo", "--", "cat", "note")))
	run(t, cli("close", "demo"))
	assert.Equal(t, events.StateClosed, state())
}
