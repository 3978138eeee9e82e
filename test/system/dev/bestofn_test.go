//go:build !cluster && !interop

package dev

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/test/harness"
)

func TestBestOfNExample(t *testing.T) {
	t.Parallel()
	const example = "../../../examples/best-of-n/"
	f := newFolder(t)
	f.start()
	call := func(line string) string {
		cmd := exec.CommandContext(t.Context(), "sh", "-c", line)
		cmd.Stderr = t.Output()
		cmd.Env = append(harness.Environ(), "LULLWAKE_DIR="+f.dir, "PATH="+filepath.Dir(harness.Binary(t, "lullwake"))+":"+os.Getenv("PATH"))
		output, err := cmd.Output()
		require.NoError(t, err, "%s", output)
		return string(output)
	}
	readme, err := os.ReadFile(example + "README.md")
	require.NoError(t, err)
	_, ending, _ := strings.Cut(string(readme), "It ends with:\n\n```\n")
	ending, _, _ = strings.Cut(ending, "```")
	require.Contains(t, ending, "kept: ")
	assert.Contains(t, call(example+"run.sh"), ending)

	fix, err := os.ReadFile(example + "fixes/2-gregorian.sh")
	require.NoError(t, err)
	assert.Equal(t, string(fix), call("lullwake exec best-2-gregorian -- cat project/leap.sh"))
	assert.Equal(t, "1\n", call("lullwake ls | grep best | grep -vc closed"), "sessions that are left open")
	assert.Equal(t, "[]\n", call("lullwake snapshot ls -o json"))
}
