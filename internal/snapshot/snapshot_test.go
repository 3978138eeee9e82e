package snapshot_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/snapshot"
	"github.com/lullwake/lullwake/internal/testkit/chunks"
	"github.com/lullwake/lullwake/internal/testkit/fixture"
)

var (
	top    = snapshot.Entry{Type: snapshot.Folder, Mode: 0o755, Modified: time.Unix(1_700_000_000, 5)}
	sample = []any{
		top,
		snapshot.Entry{Type: snapshot.Folder, Depth: 1, Name: "a", Mode: 0o1777, Modified: time.Unix(-1, 999_999_999)},
		snapshot.Entry{Type: snapshot.File, Depth: 2, Name: "\xff\n", Mode: 0o4755, Modified: time.Unix(0, 0), Inode: 1 << 63, Size: 1 << 40},
		snapshot.Extent{Offset: 0, Size: 1, Chunk: snapshot.Sum([]byte("1"))},
		snapshot.Extent{Offset: 1 << 39, Size: snapshot.MaxChunk, Chunk: snapshot.Sum([]byte("2"))},
		snapshot.Entry{Type: snapshot.Symlink, Depth: 1, Name: "b", Mode: 0o777, Modified: time.Unix(1, 0), Target: "../../etc"},
		snapshot.Entry{Type: snapshot.FIFO, Depth: 1, Name: "c", Modified: time.Unix(1<<40, 0)},
	}
)

func encode(to *snapshot.Encoder, records ...any) (err error) {
	for i := 0; err == nil && i < len(records); i++ {
		if e, isEntry := records[i].(snapshot.Entry); isEntry {
			err = to.Entry(e)
		} else {
			err = to.Extent(records[i].(snapshot.Extent))
		}
	}
	return err
}

func streamOf(t testing.TB, records ...any) []byte {
	var stream bytes.Buffer
	require.NoError(t, encode(snapshot.NewEncoder(&stream), records...))
	return stream.Bytes()
}

func decode(d *snapshot.Decoder) (records []any, err error) {
	for e, ok := d.Next(); ok; e, ok = d.Next() {
		records = append(records, e)
		for x, ok := d.Extent(); ok; x, ok = d.Extent() {
			records = append(records, x)
		}
	}
	return records, d.Err()
}

func store(t *testing.T, into *chunks.Store, records ...any) snapshot.ID {
	cutter := snapshot.NewCutter(func(_ snapshot.ID, content []byte) error {
		into.Add(content)
		return nil
	})
	require.NoError(t, encode(snapshot.NewEncoder(cutter), records...))
	root, err := cutter.Finish()
	require.NoError(t, err)
	return root
}

func TestStoredFormats(t *testing.T) {
	text := bytes.Repeat([]byte("lullwake "), 100)
	if fixture.Updating() {
		fixture.Create(t, snapshot.Version, "stream", streamOf(t, sample...))
		fixture.Create(t, snapshot.Version, "chunk", snapshot.Encode(nil, text))
	}
	for version := 1; version <= snapshot.Version; version++ {
		held := chunks.New()
		piece := held.Add(fixture.Read(t, version, "stream"))
		root := held.Add(slices.Concat([]byte("lullwake tree\n"), []byte{byte(version)}, piece[:]))
		d, err := snapshot.Open(t.Context(), held, root)
		require.NoError(t, err)
		records, err := decode(d)
		require.NoError(t, err)
		require.Equal(t, sample, records)
		require.Equal(t, snapshot.Summary{Files: 3, Entries: 5, Size: 1 + snapshot.MaxChunk}, d.Summary())
		if version == snapshot.Version {
			require.Equal(t, root, store(t, held, sample...))
		}
		_, err = snapshot.Decode(nil, snapshot.Sum(text), fixture.Read(t, version, "chunk"))
		require.NoError(t, err)
	}
}

// raw writes an entry as the encoder would refuse to. Its numbers are below 128.
func raw(kind byte, depth byte, name string, size byte, target string) string {
	return string(slices.Concat([]byte{kind, depth, byte(len(name))}, []byte(name), []byte{0, 0, 0, 0, size, byte(len(target))}, []byte(target)))
}

func TestTheDecoderRefusesWhatBreaksTheFormat(t *testing.T) {
	head, file, id := raw('d', 0, "", 0, ""), raw('f', 1, "a", 9, ""), strings.Repeat("i", 32)
	_, err := decode(snapshot.NewDecoder(strings.NewReader(head + file + "x\x01\x08" + id)))
	require.NoError(t, err)
	for name, stream := range map[string]string{
		"nothing":                "",
		"no top":                 file,
		"two tops":               head + head,
		"dot dot":                head + raw('d', 1, "..", 0, ""),
		"dot":                    head + raw('d', 1, ".", 0, ""),
		"a slash":                head + raw('f', 1, "../a", 0, ""),
		"an absolute name":       head + raw('f', 1, "/a", 0, ""),
		"NUL":                    head + raw('f', 1, "a\x00", 0, ""),
		"no name":                head + raw('f', 1, "", 0, ""),
		"inside a symlink":       head + raw('l', 1, "a", 0, "/") + raw('f', 2, "b", 0, ""),
		"a symlink, then folder": head + raw('l', 1, "a", 0, "/") + raw('d', 1, "a", 0, ""),
		"out of order":           head + raw('f', 1, "b", 0, "") + file,
		"a missing level":        head + raw('f', 2, "a", 0, ""),
		"a device":               head + raw('c', 1, "a", 0, ""),
		"no target":              head + raw('l', 1, "a", 0, ""),
		"past the end":           head + file + "x\x02\x08" + id,
		"an empty extent":        head + file + "x\x00\x00" + id,
		"a folder's extent":      head + "x\x00\x01" + id,
		"cut short":              head + file + "x\x00\x01" + id[1:],
		"a huge name":            head + "f\x01\xff\xff\xff\xff\x0f",
		"an endless number":      head + "f" + strings.Repeat("\xff", 20),
	} {
		_, err := decode(snapshot.NewDecoder(strings.NewReader(stream)))
		require.ErrorIs(t, err, snapshot.ErrCorrupt, name)
	}
}

func TestChunksAndRootsAreChecked(t *testing.T) {
	bomb, text := make([]byte, snapshot.MaxChunk+1), bytes.Repeat([]byte("text"), 100)
	encoded := snapshot.Encode(nil, text)
	for name, c := range map[string]struct{ content, encoded []byte }{
		"too large":     {bomb, snapshot.Encode(nil, bomb)},
		"empty":         {nil, []byte{0}},
		"cut short":     {text, encoded[:len(encoded)-1]},
		"other content": {text[1:], encoded},
		"encoding":      {text, append([]byte{9}, text...)},
	} {
		_, err := snapshot.Decode(nil, snapshot.Sum(c.content), c.encoded)
		require.ErrorIs(t, err, snapshot.ErrCorrupt, name)
	}

	held := chunks.New()
	for content, want := range map[string]error{
		"lullwake tree\n\x02 and whatever":              snapshot.ErrVersion,
		"lullwake tree\n\x01":                           snapshot.ErrCorrupt,
		"lullwake tree\n\x01half":                       snapshot.ErrCorrupt,
		"a file":                                        snapshot.ErrCorrupt,
		"lullwake tree\n\x01" + strings.Repeat("i", 32): snapshot.ErrMissing,
	} {
		require.ErrorIs(t, held.Finish(t.Context(), held.Add([]byte(content))), want, "%q", content)
	}
}

func TestANewEntryChangesFewPieces(t *testing.T) {
	records, held := []any{top}, chunks.New()
	for i := range 40_000 {
		records = append(records, snapshot.Entry{Type: snapshot.File, Depth: 1, Name: fmt.Sprintf("%06d", i)})
	}
	before, err := snapshot.Pieces(t.Context(), held, store(t, held, records...))
	require.NoError(t, err)
	after, err := snapshot.Pieces(t.Context(), held, store(t, held, slices.Delete(records, 5, 6)...))
	require.NoError(t, err)
	require.Greater(t, len(before), 10)
	require.Len(t, slices.DeleteFunc(after, func(id snapshot.ID) bool { return slices.Contains(before, id) }), 1)
}

// FuzzDecoder requires that what is accepted stays inside the top folder, and can be written again.
func FuzzDecoder(f *testing.F) {
	f.Add(streamOf(f, sample...))
	f.Fuzz(func(t *testing.T, stream []byte) {
		records, err := decode(snapshot.NewDecoder(bytes.NewReader(stream)))
		if err != nil {
			require.ErrorIs(t, err, snapshot.ErrCorrupt)
			return
		}
		for _, r := range records[1:] {
			if e, isEntry := r.(snapshot.Entry); isEntry {
				require.NotRegexp(t, `^\.{0,2}$|[/\x00]`, e.Name)
			}
		}
		again, err := decode(snapshot.NewDecoder(bytes.NewReader(streamOf(t, records...))))
		require.NoError(t, err)
		require.Equal(t, records, again)
	})
}
