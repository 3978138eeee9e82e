package local

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestARunnerIsNotKilledWithinItsGracePeriod(t *testing.T) {
	f, signalled := folder(t.TempDir()), time.Now().Add(-10*stopGrace)
	assert.True(t, f.overdue(signalled))
	assert.False(t, f.overdue(time.Now()))

	require.NoError(t, os.WriteFile(f.path(socketFile), nil, 0o600))
	for endsIn, overdue := range map[time.Duration]bool{50 * time.Second: false, -2 * stopGrace: true, time.Hour: true} {
		require.NoError(t, os.Chtimes(f.path(socketFile), time.Time{}, time.Now().Add(endsIn)))
		assert.Equal(t, overdue, f.overdue(signalled), endsIn)
	}
}
