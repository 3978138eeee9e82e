package release

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNoticesAreThoseOfWhatIsLinked(t *testing.T) {
	root := t.TempDir()
	for name, text := range map[string]string{
		"go.mod": "module " + module + "\ngo 1.26\nrequire (\nexample.com/used v1.0.0\nexample.com/unused v1.0.0\n)\n" +
			"replace example.com/used => ./used\nreplace example.com/unused => ./unused\n",
		"LICENSE":                   "our own terms",
		"cmd/p/main.go":             "package main\nimport (\"embed\"; _ \"example.com/used/copied\")\n//go:embed web\nvar web embed.FS\nfunc main() {}",
		"cmd/p/web/lib/lib.js":      "",
		"cmd/p/web/lib/lib.LICENSE": "terms of an asset",
		"used/go.mod":               "module example.com/used",
		"used/LICENSE.md":           "terms of a module",
		"used/NOTICE":               "notice of a module",
		"used/copied/c.go":          "package copied",
		"used/copied/license.go":    "package copied // no terms",
		"used/copied/COPYING":       "terms of copied code",
		"used/other/LICENSE":        "terms of an unused package",
		"unused/go.mod":             "module example.com/unused",
		"unused/LICENSE":            "terms of an unused module",
	} {
		require.NoError(t, writeFile(filepath.Join(root, name), []byte(text)))
	}
	notices := func() (string, error) {
		text, err := Builder{Root: root}.Notices(t.Context(), "p", Platform{runtime.GOOS, runtime.GOARCH})
		return string(text), err
	}

	text, err := notices()
	require.NoError(t, err)
	for _, want := range []string{
		"example.com/used v1.0.0: LICENSE.md", "terms of a module", "notice of a module", "terms of copied code", "terms of an asset", "The Go Authors",
	} {
		assert.Contains(t, text, want)
	}
	for _, unwanted := range []string{"unused", "no terms", "our own terms", root} {
		assert.NotContains(t, text, unwanted)
	}

	require.NoError(t, os.Remove(filepath.Join(root, "used/LICENSE.md")))
	require.NoError(t, os.Remove(filepath.Join(root, "used/copied/COPYING")))
	_, err = notices()
	require.ErrorContains(t, err, "example.com/used v1.0.0 is linked into p, and has no licence")
}
