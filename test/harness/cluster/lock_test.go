package cluster

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const holdLockVariable = "LULLWAKE_TEST_HOLD_LOCK"

// TestMain lets a test start this program as another process that holds a lock.
func TestMain(m *testing.M) {
	if path := os.Getenv(holdLockVariable); path != "" {
		lock, err := tryLock(path)
		fmt.Println(err)
		_, _ = io.Copy(io.Discard, os.Stdin)
		_ = lock.Close()
		return
	}
	m.Run()
}

func TestLockHolderIsNeverStale(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	holder := func() int {
		pid, err := lockHolder(path)
		require.NoError(t, err)
		return pid
	}
	assert.Zero(t, holder(), "with no file")

	other := command(t.Context(), []string{holdLockVariable + "=" + path}, os.Args[0])
	_, err := other.StdinPipe()
	require.NoError(t, err)
	stdout, err := other.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, other.Start())
	locked, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	require.Equal(t, "<nil>\n", locked)

	assert.Equal(t, other.Process.Pid, holder())
	_, err = tryLock(path)
	assert.ErrorIs(t, err, syscall.EAGAIN)

	require.NoError(t, other.Process.Kill())
	require.Error(t, other.Wait())
	assert.Zero(t, holder(), "with the file of a killed process")
}
