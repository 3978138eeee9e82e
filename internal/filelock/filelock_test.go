package filelock

import (
	"context"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAChildKeepsTheLockUntilItEnds(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	lock, err := Try(path)
	require.NoError(t, err)
	child := exec.Command("cat")
	child.ExtraFiles = []*os.File{lock}
	stdin, err := child.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, child.Start())
	require.NoError(t, lock.Close())

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = Wait(ended, path)
	require.ErrorIs(t, err, ErrHeld)
	require.ErrorIs(t, err, context.Canceled)

	require.NoError(t, stdin.Close())
	lock, err = Wait(t.Context(), path)
	require.NoError(t, err)
	require.NoError(t, lock.Close())
	require.NoError(t, child.Wait())
}

func TestAFolderThatItsHolderRemovesIsNeitherLockedNorMade(t *testing.T) {
	path := filepath.Join(t.TempDir(), "folder")
	require.NoError(t, os.Mkdir(path, 0o700))
	unlock, err := Folder(t.Context(), path)
	require.NoError(t, err)
	next := make(chan error)
	go func() {
		_, err := Folder(t.Context(), path)
		next <- err
	}()
	require.NoError(t, os.Remove(path))
	unlock()
	require.ErrorIs(t, <-next, fs.ErrNotExist)
	require.NoFileExists(t, path)
}
