package harness

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// Release is the commit of the latest release, which this checkout must be able to take over from.
const Release = "52eb6568edbdbcdf15dbc999aef8962aa17bbcbb"

// Released returns the path of a program in cmd as it was released. It is built once, and cached.
func Released(t testing.TB, name string) string {
	t.Helper()
	root, err := checkout()
	require.NoError(t, err)
	return filepath.Join(Installed(t, name+"-"+Release, func(dir string) {
		build := exec.CommandContext(t.Context(), "sh", "-ec", `
			git archive --output="$2/source.tar" "$1"
			cd "$2"; tar -xf source.tar
			GOWORK=off CGO_ENABLED=0 go build -trimpath -buildvcs=false -o "$3/$4" "./cmd/$4"`, "sh", Release, t.TempDir(), dir, name)
		build.Dir = root
		output, err := build.CombinedOutput()
		require.NoError(t, err, "this needs a clone with its history (git fetch --unshallow)\n%s", output)
	}), name)
}
