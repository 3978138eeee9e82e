package textfile

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "text")
	for saved, want := range map[string]string{
		"": "", "é\r\n": "é\r\n", "\ufeff": "", "\ufeffé": "é", "\xff\xfe\xe9\x00": "é", "\xfe\xff\x00\xe9": "é", "caf\xe9": "caf\xe9",
	} {
		require.NoError(t, os.WriteFile(path, []byte(saved), 0o600))
		got, err := Read(path)
		require.NoError(t, err)
		assert.Equal(t, want, string(got), "%q", saved)
	}
}
