package files

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/wire"
)

// expiring is a context that ends after it has been consulted a few times.
type expiring struct {
	context.Context
	left int
}

func (e *expiring) Err() error {
	if e.left--; e.left < 0 {
		return context.Canceled
	}
	return nil
}

func TestLongWorkStopsHalfWay(t *testing.T) {
	big := make([]byte, 6<<20)
	for _, f := range []wire.File{
		{Op: wire.FileWrite, Path: "f", Content: big},
		{Op: wire.FileWrite, Path: "f", Content: big, Append: true},
		{Op: wire.FileWrite, Path: "linked", Content: big},
		{Op: wire.FileEdit, Path: "f", Old: "old", New: string(big)},
		{Op: wire.FileRead, Path: "a", Archive: true},
		{Op: wire.FileList, Path: "a", Recursive: true},
		{Op: wire.FileRemove, Path: "a", Recursive: true},
	} {
		dir := t.TempDir()
		w, err := New(dir, t.TempDir())
		require.NoError(t, err)
		require.NoError(t, os.MkdirAll(filepath.Join(dir, "a/b/c/d/e"), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, "f"), []byte("old"), 0o644))
		if f.Path == "linked" {
			require.NoError(t, os.Link(filepath.Join(dir, "f"), filepath.Join(dir, f.Path)))
		}

		_, _, err = w.Do(&expiring{t.Context(), 3}, f, nil)
		require.ErrorIs(t, err, context.Canceled, f.Op)
		content, _ := os.ReadFile(filepath.Join(dir, "f"))
		require.True(t, string(content) == "old", "%s left %d bytes", f.Op, len(content))
		staged, _ := os.ReadDir(w.staging())
		require.Empty(t, staged)
	}
}
