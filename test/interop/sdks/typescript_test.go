//go:build interop

package sdks

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// testTypeScript runs the compiled tests outside the checkout, where only the tarball is installed.
func (d dev) testTypeScript(t *testing.T) {
	t.Parallel()
	tarball, project := pack(t, "dist-typescript", "lullwake-*.tgz"), t.TempDir()
	run(t, command(t, inCheckout(t, "."), "make", "typecheck-typescript"))
	require.NoError(t, os.CopyFS(project, os.DirFS(inCheckout(t, "sdk/typescript/build"))))
	write(t, filepath.Join(project, "package.json"), `{"type": "module"}`)
	run(t, command(t, project, "npm", "install", "--prefer-offline", "--no-audit", "--no-fund", tarball))

	t.Run("scenarios", func(t *testing.T) {
		t.Parallel()
		report := filepath.Join(t.TempDir(), "report.xml")
		d.runScenarios(t, report, d.command(t, project, "node", "--expose-gc", "--test-reporter=spec", "--test-reporter-destination=stdout",
			"--test-reporter=junit", "--test-reporter-destination="+report, "scenarios.js"))
	})
	t.Run("faults", func(t *testing.T) {
		t.Parallel()
		run(t, command(t, project, "node", "--test", "faults.js", "local.js"))
		run(t, command(t, project, "node", "--conditions=browser", "faults.js"))
	})
	t.Run("docs", func(t *testing.T) {
		t.Parallel()
		d.runDocs(t, project, "ts", "main.mjs", "node", "sdk/typescript/README.md", "docs/sdks.md")
	})
	t.Run("coder", d.testCoder)
}

var coderScript = []turn{
	{"Make test.sh pass", "bash", input{"command": "sh test.sh"}},
	{`want 6, got -6\\n\[Exit code 1\]`, "checkpoint", input{"name": "before"}},
	{"Kept", "write", input{"path": "test.sh", "text": "seq 20000; sleep 600"}},
	{"Written", "bash", input{"command": "sh test.sh", "seconds": 2}},
	{`(?s)The start is cut.*20000\\n\[Stopped after 2 s\]`, "rollback", input{"name": "before"}},
	{"Rolled back", "read", input{"path": "total.sh"}},
	{"total - n", "edit", input{"path": "total.sh", "old": "total", "replacement": "sum"}},
	{`"is_error":true`, "edit", input{"path": "total.sh", "old": "total - n", "replacement": "total + n"}},
	{"Edited", "bash", input{"command": "sh test.sh"}},
	{told: `passed\\n\[Exit code 0\]`},
}

func (d dev) testCoder(t *testing.T) {
	t.Parallel()
	example, dir := inCheckout(t, "examples/coding-agent"), t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(dir, "sample"), os.DirFS(filepath.Join(example, "sample"))))
	cmd := d.command(t, dir, "node", filepath.Join(example, "dist/agent.js"), "sample", coderScript[0].told)
	cmd.Env = append(cmd.Env, scriptedModel(t, "It subtracted.", coderScript)...)
	assert.Regexp(t, `^It subtracted.\nThe project is in .*sample.changed.\n$`, run(t, cmd))
	assert.Equal(t, "passed\n", run(t, command(t, filepath.Join(dir, "sample.changed"), "sh", "test.sh")))
	assert.Contains(t, read(t, filepath.Join(dir, "sample/total.sh")), "total - n")
}
