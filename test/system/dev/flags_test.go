//go:build !cluster && !interop

package dev

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/test/harness"
)

func flagsIn(text, pattern string) (flags []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		flags = append(flags, match[1])
	}
	return flags
}

// The manual leaves the list of flags to --help, so each must be explained there.
func TestHelpExplainsEveryFlagThatTheDocsName(t *testing.T) {
	t.Parallel()
	var known []string
	for _, command := range []string{
		"lullwake-ingest", "lullwake-worker", "lullwake-worker reap", "lullwake-watcher", "lullwake-gateway", "lullwake-broker",
		"lullwake", "lullwake dev", "lullwake doctor", "lullwake exec", "lullwake mcp", "lullwake open", "lullwake snapshot create",
	} {
		words := strings.Fields(command + " --help")
		output, err := exec.Command(harness.Binary(t, words[0]), words[1:]...).CombinedOutput()
		require.NoError(t, err, command)
		flags := flagsIn(string(output), `(?m)^ +(?:-\w, )?(--[a-z-]+)(?: \S+)?  +\S`)
		require.NotEmpty(t, flags, command)
		known = append(known, flags...)
	}
	pages, err := filepath.Glob("../../../docs/*.md")
	require.NoError(t, err)
	require.NotEmpty(t, pages)
	for _, page := range pages {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		for _, flag := range flagsIn(string(text), "`(--[a-z-]+)") {
			assert.Contains(t, known, flag, page)
		}
	}
}
