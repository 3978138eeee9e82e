//go:build !cluster && !interop

package dev

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/test/harness"
)

// A step is a line of prose, a block of commands, and perhaps a block of what they print.
var tutorialStep = regexp.MustCompile("([^\n]*)\n\n```sh\n((?s).*?)```\n(?:\n```text\n((?s).*?)```)?")

func TestTheTutorial(t *testing.T) {
	t.Parallel()
	for _, tool := range []string{"jq", "curl"} {
		if _, err := exec.LookPath(tool); err != nil {
			t.Skipf("the tutorial needs %s", tool)
		}
	}
	page, err := os.ReadFile("../../../docs/tutorial.md")
	require.NoError(t, err)
	steps := tutorialStep.FindAllStringSubmatch(string(page), -1)
	require.Len(t, steps, strings.Count(string(page), "```sh"))
	require.Contains(t, steps[0][2], "make build", "the harness stands in for the first step")

	home := t.TempDir()
	f := newFolder(t)
	f.dir, f.env = filepath.Join(home, ".lullwake"), nil // Its sandbox needs the tools on PATH.
	env := append(harness.Environ(), "HOME="+home, "PATH="+filepath.Dir(harness.Binary(t, "lullwake"))+":"+os.Getenv("PATH"))

	var dev *run
	for _, step := range steps[1:] {
		prose, script, prints := step[1], step[2], step[3]
		if flags, ok := strings.CutPrefix(script, "lullwake dev"); ok {
			if dev != nil {
				dev.stop()
			}
			dev = f.start(strings.Fields(strings.ReplaceAll(flags, "--config ", "--config "+home+"/"))...)
			continue
		}
		check := func(t require.TestingT) {
			var problems strings.Builder
			cmd := exec.Command("sh", "-ec", script)
			cmd.Dir, cmd.Env, cmd.Stderr = home, env, &problems
			output, err := cmd.Output()
			require.NoError(t, err, "%s%s", script, &problems)
			if prints != "" {
				// Columns may be of any width, and an ellipsis stands for the rest of a line.
				pattern := strings.ReplaceAll(regexp.QuoteMeta(prints), "…", ".*")
				require.Regexp(t, "^"+regexp.MustCompile(" +").ReplaceAllString(pattern, " +")+"$", string(output), script)
			}
		}
		if strings.Contains(prose, "Wait for that") {
			require.EventuallyWithT(t, func(t *assert.CollectT) { check(t) }, harness.Patience, time.Second)
		} else {
			check(t)
		}
	}
	dev.stop()
}
