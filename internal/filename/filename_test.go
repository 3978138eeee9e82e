package filename_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/lullwake/lullwake/internal/filename"
)

func TestSpelling(t *testing.T) {
	for name, want := range map[string]string{
		"café/a b": "café/a b", `a\xE9%E9`: `a\xE9%E9`, "caf\uFFFD.txt": "caf\uFFFD.txt", "\uFFFD2F\uFFFD00": "\uFFFD2F\uFFFD00",
		"caf\xe9": "caf\uFFFDE9", "\uFFFDE9": "\uFFFDEF\uFFFDBF\uFFFDBDE9",
	} {
		assert.Equal(t, want, filename.Spell(name))
		assert.Equal(t, name, filename.Bytes(want))
		assert.Equal(t, want, filename.FromUser(want))
	}
}

func TestEveryNameComesBack(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"\uFFFD", "\xef", "\xbf", "\xbd", "\xe9", "é", "E", "9", "F", "2", "/", "~"})
	rapid.Check(t, func(t *rapid.T) {
		name := strings.Join(rapid.SliceOf(pieces).Draw(t, "name"), "")
		spelled := filename.Spell(name)
		require.True(t, utf8.ValidString(spelled))
		require.Equal(t, name, filename.Bytes(spelled))
		require.Equal(t, strings.TrimPrefix(filename.ExpandHome(filename.Literal(spelled), "/home"), "./"), spelled)
	})
}

func TestExpandHome(t *testing.T) {
	for path, want := range map[string]string{"~": "/h", "~/": "/h/", "~/x": "/h/x", "~x": "~x", "a/~": "a/~", "./~/x": "./~/x", "": ""} {
		assert.Equal(t, want, filename.ExpandHome(path, "/h"))
	}
	assert.Equal(t, "./x", filename.ExpandHome("~/x", ""))
}
