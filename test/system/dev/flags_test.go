//go:build !cluster && !interop

package dev

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/test/harness"
)

func flagsIn(text, pattern string) map[string]bool {
	flags := map[string]bool{}
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		flags[match[1]] = true
	}
	return flags
}

func TestTheDocsListExactlyTheFlagsOfDevAndTheServices(t *testing.T) {
	t.Parallel()
	var help strings.Builder
	for _, command := range []string{"lullwake dev", "lullwake-ingest", "lullwake-worker", "lullwake-worker reap", "lullwake-watcher", "lullwake-gateway", "lullwake-broker"} {
		words := strings.Fields(command + " --help")
		output, err := exec.Command(harness.Binary(t, words[0]), words[1:]...).CombinedOutput()
		require.NoError(t, err, command)
		own, _, _ := strings.Cut(string(output), "Global Flags:")
		help.WriteString(own)
	}
	docs, err := os.ReadFile("../../../docs/configuration.md")
	require.NoError(t, err)
	flags := flagsIn(help.String(), `(?m)^ {6}(--[a-z-]+)`)
	require.NotEmpty(t, flags)
	assert.Equal(t, flags, flagsIn(string(docs), "`(--[a-z-]+)`"))
}
