package journal

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/testkit/fixture"
	"github.com/lullwake/lullwake/internal/wire"
)

func TestStoredFormats(t *testing.T) {
	fixture.JSON[checkpoint](t, version, "checkpoint")
	if fixture.Updating() {
		fixture.Create(t, version, "journal.gz", killedJournal(t))
	}
	for v := 1; v <= version; v++ {
		packed, err := gzip.NewReader(bytes.NewReader(fixture.Read(t, v, "journal.gz")))
		require.NoError(t, err)
		content, err := io.ReadAll(packed)
		require.NoError(t, err)
		path := filepath.Join(t.TempDir(), "log")
		require.NoError(t, os.WriteFile(path, content, 0o600))

		j := opened(t, path, fullRing)
		_, err = j.Bind(wire.Hello{Owner: "t/s/1", Fence: 7})
		require.ErrorIs(t, err, wire.ErrFenced)
		welcome, err := j.Bind(wire.Hello{Owner: "t/s/1", Fence: 8})
		require.NoError(t, err)
		require.Equal(t, []string{key(1), key(2)}, welcome.Known)
		require.Equal(t, "note", string(j.Note(key(1))))
		items := outbox(t, j, 0)
		require.Len(t, items, 4)
		require.Equal(t, "output", string(items[0].Output.Data))
		require.Equal(t, wire.OK, items[1].Outcome.Outcome)
		require.Equal(t, "{}", string(items[2].Event))
		require.Equal(t, wire.Lost, items[3].Outcome.Outcome)
	}
}

// killedJournal is that of a runner that died with one command ended and another running.
func killedJournal(t *testing.T) []byte {
	path := filepath.Join(t.TempDir(), "log")
	j := opened(t, path, 4*leastRing)
	_, err := j.Bind(wire.Hello{Owner: "t/s/1", Fence: 7})
	require.NoError(t, err)
	require.NoError(t, j.Begin(key(1), true))
	require.NoError(t, j.Output(t.Context(), key(1), wire.Output{Data: []byte("output")}))
	require.NoError(t, j.Finish(t.Context(), key(1), wire.Outcome{Outcome: wire.OK}, []byte("note")))
	require.NoError(t, j.Begin(key(2), true))
	require.NoError(t, j.Event(t.Context(), key(2), []byte("{}")))

	content, err := os.ReadFile(path)
	require.NoError(t, err)
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err = w.Write(content)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return packed.Bytes()
}
