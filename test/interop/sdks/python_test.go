//go:build interop

package sdks

import (
	"path/filepath"
	"testing"

	"github.com/lullwake/lullwake/test/harness"
)

func (d dev) testPython(t *testing.T) {
	t.Parallel()
	wheel := pack(t, "dist-python", "lullwake-*-py3-none-any.whl")
	// Between them, the two clients try both ends of the supported versions.
	pythons := map[string]string{"sync": pipInstall(t, "oldest", wheel), "async": pipInstall(t, "newest", wheel)}
	for client, python := range pythons {
		t.Run(client, func(t *testing.T) {
			t.Parallel()
			report := filepath.Join(t.TempDir(), "report.xml")
			d.runScenarios(t, report, d.command(t, inCheckout(t, "sdk/python"), python, "-m", "pytest", "--tb=short",
				"--client", client, "--basetemp", t.TempDir(), "--junit-xml", report, "--ignore-glob=*/test_*"))
		})
	}
	t.Run("faults", func(t *testing.T) {
		t.Parallel()
		run(t, d.command(t, inCheckout(t, "sdk/python"), pythons["sync"], "-m", "pytest", "--tb=short",
			"--basetemp", t.TempDir(), "--ignore-glob=*/scenarios_*"))
	})
	t.Run("docs", func(t *testing.T) {
		t.Parallel()
		d.runDocs(t, t.TempDir(), "python", "main.py", pythons["sync"], "README.md", "sdk/python/README.md", "docs/sdks.md")
	})
	t.Run("analyst", d.testAnalyst)
}

// pipInstall returns the Python of a new virtual environment, which gets its dependencies from base.
func pipInstall(t *testing.T, base string, args ...string) string {
	dir := t.TempDir()
	run(t, command(t, dir, filepath.Join(harness.PythonBin(t, base), "python3"), "-m", "venv", "--system-site-packages", "--without-pip", "."))
	python := filepath.Join(dir, "bin", "python3")
	run(t, command(t, dir, append([]string{python, "-m", "pip", "install", "--no-index", "--no-compile", "--disable-pip-version-check"}, args...)...))
	return python
}
