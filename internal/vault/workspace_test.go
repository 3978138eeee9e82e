package vault

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lullwake/lullwake/internal/snapshot"
)

// files is a flat workspace, each of whose files is one chunk.
type files map[string]string

func (f files) with(name, content string) files {
	changed := maps.Clone(f)
	changed[name] = content
	return changed
}

// plain is a chunk that is not compressed, so that its stored size is known.
func plain(content string) snapshot.Chunk {
	return snapshot.Chunk{ID: snapshot.Sum([]byte(content)), Encoded: []byte("\x00" + content)}
}

// offer sends a chunk if the sink lacks it.
func offer(ctx context.Context, sink snapshot.Sink, content string) error {
	chunk := plain(content)
	missing, err := sink.Missing(ctx, []snapshot.ID{chunk.ID})
	if err != nil || !missing[0] {
		return err
	}
	return sink.Put(ctx, chunk)
}

// capture is what an honest runner does.
func (f files) capture(ctx context.Context, sink snapshot.Sink) error {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		if err := offer(ctx, sink, f[name]); err != nil {
			return err
		}
	}
	return f.claim(ctx, sink)
}

// claim sends only the tree.
func (f files) claim(ctx context.Context, sink snapshot.Sink) error {
	return sendTree(ctx, sink, func(tree *snapshot.Encoder) error {
		for _, name := range slices.Sorted(maps.Keys(f)) {
			if err := addFile(tree, name, plain(f[name]).ID, len(f[name])); err != nil {
				return err
			}
		}
		return nil
	})
}

func addFile(tree *snapshot.Encoder, name string, chunk snapshot.ID, size int) error {
	if err := tree.Entry(snapshot.Entry{Type: snapshot.File, Depth: 1, Name: name, Mode: 0o644, Modified: time.Unix(1, 0), Size: int64(size)}); err != nil {
		return err
	}
	return tree.Extent(snapshot.Extent{Size: size, Chunk: chunk})
}

func sendTree(ctx context.Context, sink snapshot.Sink, fill func(*snapshot.Encoder) error) error {
	cutter := snapshot.NewCutter(func(_ snapshot.ID, content []byte) error { return offer(ctx, sink, string(content)) })
	tree := snapshot.NewEncoder(cutter)
	err := tree.Entry(snapshot.Entry{Type: snapshot.Folder, Mode: 0o755, Modified: time.Unix(1, 0)})
	if err == nil {
		err = fill(tree)
	}
	if err != nil {
		return err
	}
	root, err := cutter.Finish()
	if err != nil {
		return err
	}
	return sink.Finish(ctx, root)
}

func readFiles(ctx context.Context, source snapshot.Source, root snapshot.ID) (files, error) {
	tree, err := snapshot.Open(ctx, source, root)
	if err != nil {
		return nil, err
	}
	var names []string
	var ids []snapshot.ID
	for entry, more := tree.Next(); more; entry, more = tree.Next() {
		if extent, has := tree.Extent(); has {
			names, ids = append(names, entry.Name), append(ids, extent.Chunk)
		}
	}
	if tree.Err() != nil {
		return nil, tree.Err()
	}
	read := files{}
	return read, source.Fetch(ctx, ids, func(encoded []byte) error {
		content, err := snapshot.Decode(nil, ids[len(read)], encoded)
		read[names[len(read)]] = string(content)
		return err
	})
}

func idOf(n int) string { return fmt.Sprintf("snap-%032x", n) }

// filler is content of a size, which no other word gives.
func filler(word string, size int) string { return word + strings.Repeat(".", size-len(word)) }
