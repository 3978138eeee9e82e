package temporal

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// withGo gives the test an empty cache, and a script in place of the go command.
// It returns a folder that the script knows as $HOME.
func withGo(t *testing.T, script string) string {
	home := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(home, "go"), []byte("#!/bin/sh\n"+script), 0o700))
	t.Setenv("HOME", home)
	t.Setenv("XDG_CACHE_HOME", home)
	t.Setenv("PATH", home+":/usr/bin:/bin")
	return home
}

func read(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	assert.NoError(t, err)
	return string(data)
}

func TestConcurrentCallersShareOneBuild(t *testing.T) {
	home := withGo(t, `echo "$*" >> "$HOME/builds"; printf who > "$GOBIN/server"; sleep 0.2; printf le >> "$GOBIN/server"`)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			path, err := Pinned(t.Context(), io.Discard)
			assert.NoError(t, err)
			assert.Equal(t, "whole", read(t, path))
		})
	}
	group.Wait()
	assert.Equal(t, "install -v go.temporal.io/server/cmd/server@v1.32.1\n", read(t, filepath.Join(home, "builds")))
}

func TestInterruptedBuildIsNotTakenForAServer(t *testing.T) {
	home := withGo(t, `
		if [ -e "$HOME/begun" ]; then printf whole >> "$GOBIN/server"; exit; fi
		printf half > "$GOBIN/server"; touch "$HOME/begun"; sleep 600`)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		assert.Eventually(t, func() bool { return exists(filepath.Join(home, "begun")) }, time.Minute, 10*time.Millisecond)
	}()
	_, err := Pinned(ctx, io.Discard)
	require.ErrorIs(t, err, context.Canceled)

	var progress strings.Builder
	path, err := Pinned(t.Context(), &progress)
	require.NoError(t, err)
	assert.Equal(t, "whole", read(t, path))
	assert.Contains(t, progress.String(), "Building Temporal v1.32.1")
}

func TestFailedBuildSaysWhy(t *testing.T) {
	withGo(t, `echo "no space left on device" >&2; exit 1`)
	_, err := Pinned(t.Context(), io.Discard)
	assert.ErrorContains(t, err, "no space left on device")

	t.Setenv("PATH", t.TempDir())
	_, err = Pinned(t.Context(), io.Discard)
	assert.ErrorContains(t, err, "put the temporal CLI or go on PATH")
}
