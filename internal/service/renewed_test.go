package service

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAHalfWrittenKeyLeavesTheLastGoodOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		temporal := &Temporal{apiKeyFile: filepath.Join(t.TempDir(), "key")}
		write := func(content string) {
			require.NoError(t, os.WriteFile(temporal.apiKeyFile, []byte(content), 0o600))
			time.Sleep(renewalLag + time.Second)
		}
		write("first\n")
		require.NoError(t, temporal.apiKey.follow("API key", temporal.readAPIKey))
		write("")
		assert.Equal(t, "first", temporal.apiKey.current(t.Context()))
		write("second\n")
		assert.Equal(t, "second", temporal.apiKey.current(t.Context()))
	})
}
