package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/filelock"
)

// binVariable names a folder of binaries that the Makefile has built.
const binVariable = "LULLWAKE_TEST_BIN"

var builds sync.Map // A binary's name to the func that builds it once.

// Binary returns the path of a program in cmd, such as "lullwake", or of "nats-server".
// It is built on first use, with the race detector if the test has it.
func Binary(t testing.TB, name string) string {
	t.Helper()
	if dir := os.Getenv(binVariable); dir != "" {
		path := filepath.Join(dir, name)
		require.FileExists(t, path, "$%s lacks a binary", binVariable)
		return path
	}
	once, _ := builds.LoadOrStore(name, sync.OnceValues(func() (string, error) { return build(name) }))
	path, err := once.(func() (string, error))()
	require.NoError(t, err)
	return path
}

func build(name string) (string, error) {
	root, err := checkout()
	if err != nil {
		return "", err
	}
	dir, args := filepath.Join(root, "build", "test-bin"), []string{"build"}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		dir, args = dir+"-race", append(args, "-race")
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	path, source := filepath.Join(dir, name), "./cmd/"+name
	if name == "nats-server" {
		source = "github.com/nats-io/nats-server/v2"
	}
	// The packages of one run share the folder, and go build leaves a current binary alone.
	lock, err := filelock.Wait(context.Background(), path+".lock")
	if err != nil {
		return "", err
	}
	defer lock.Close()
	cmd := exec.Command("go", append(args, "-o", path, source)...)
	cmd.Dir = root
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", name, err, output)
	}
	return path, nil
}

// checkout returns the root of the repository.
var checkout = sync.OnceValues(func() (string, error) {
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.work")); err == nil {
			return dir, nil
		}
	}
	return "", errors.Join(errors.New("found no go.work above the working folder"), err)
})
