package snapshot

import (
	"bytes"
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
)

// Version is that of the format. A root is rootMagic, this as one byte, and the ids of the pieces.
const Version = 1

const (
	rootMagic = "lullwake tree\n"
	// A piece ends after a record whose checksum is a multiple of pieceRecords. So where it ends
	// depends only on what is near, and a change to the tree changes few pieces.
	pieceRecords           = 1024
	leastPiece, amplePiece = 16 << 10, 192 << 10
	// MaxPiece is the most that a piece holds.
	MaxPiece = 256 << 10
	// piecesAtOnce is how many a reader fetches together.
	piecesAtOnce = 16
)

// Cutter cuts what an [Encoder] writes into pieces.
type Cutter struct {
	put         func(id ID, content []byte) error
	piece, root []byte
}

// NewCutter returns a cutter that gives put each piece, and last the root. put must not keep content.
func NewCutter(put func(id ID, content []byte) error) *Cutter {
	return &Cutter{put: put, root: append([]byte(rootMagic), Version)}
}

// Write takes one record.
func (c *Cutter) Write(record []byte) (int, error) {
	c.piece = append(c.piece, record...)
	if len(c.piece) >= amplePiece || len(c.piece) >= leastPiece && crc32.ChecksumIEEE(record)%pieceRecords == 0 {
		return len(record), c.cut()
	}
	return len(record), nil
}

func (c *Cutter) cut() error {
	id, piece := Sum(c.piece), c.piece
	if c.root, c.piece = append(c.root, id[:]...), piece[:0]; len(c.root) > MaxChunk {
		return fmt.Errorf("the list of files takes more than %d pieces", MaxChunk/len(id))
	}
	return c.put(id, piece)
}

// Finish returns the root's id.
func (c *Cutter) Finish() (ID, error) {
	if len(c.piece) > 0 {
		if err := c.cut(); err != nil {
			return ID{}, err
		}
	}
	id := Sum(c.root)
	return id, c.put(id, c.root)
}

// Pieces returns the ids that a root lists.
func Pieces(ctx context.Context, source Source, root ID) (ids []ID, err error) {
	var content []byte
	if err := source.Fetch(ctx, []ID{root}, func(encoded []byte) (err error) {
		content, err = Decode(nil, root, encoded)
		return err
	}); err != nil {
		return nil, err
	}
	rest, isRoot := bytes.CutPrefix(content, []byte(rootMagic))
	switch {
	case isRoot && len(rest) > 0 && rest[0] > Version:
		return nil, fmt.Errorf("%w: it has format %d, and this release reads %d", ErrVersion, rest[0], Version)
	case !isRoot || len(rest)%len(root) != 1 || rest[0] != Version:
		return nil, corrupt("chunk %s is not a root", root)
	}
	for id := range slices.Chunk(rest[1:], len(root)) {
		ids = append(ids, ID(id))
	}
	return ids, nil
}

// Stream returns what pieces hold, for a [Decoder]. It fetches a few at a time, as it is read.
func Stream(ctx context.Context, source Source, pieces []ID) io.Reader {
	return &pieceReader{ctx: ctx, source: source, left: pieces}
}

type pieceReader struct {
	ctx    context.Context
	source Source
	left   []ID
	ready  bytes.Buffer
	piece  []byte
}

func (r *pieceReader) Read(b []byte) (int, error) {
	if r.ready.Len() == 0 && len(r.left) > 0 {
		if err := r.ctx.Err(); err != nil {
			return 0, err
		}
		if err := r.source.Fetch(r.ctx, r.left[:min(piecesAtOnce, len(r.left))], r.take); err != nil {
			return 0, fmt.Errorf("read the tree: %w", err)
		}
	}
	return r.ready.Read(b)
}

func (r *pieceReader) take(encoded []byte) (err error) {
	if r.piece, err = Decode(r.piece, r.left[0], encoded); err != nil {
		return err
	}
	if len(r.piece) > MaxPiece {
		return corrupt("piece %s has %d bytes", r.left[0], len(r.piece))
	}
	r.ready.Write(r.piece)
	r.left = r.left[1:]
	return nil
}

// Open returns a decoder of the tree under root.
func Open(ctx context.Context, source Source, root ID) (*Decoder, error) {
	pieces, err := Pieces(ctx, source, root)
	if err != nil {
		return nil, err
	}
	return NewDecoder(Stream(ctx, source, pieces)), nil
}

// Walk checks the whole tree under root, and calls need for each use of a chunk. size is what a file
// says that its chunk holds, and zero for the root and its pieces. An error from need ends the walk.
func Walk(ctx context.Context, source Source, root ID, need func(id ID, size int) error) (Summary, error) {
	pieces, err := Pieces(ctx, source, root)
	if err != nil {
		return Summary{}, err
	}
	for _, id := range append([]ID{root}, pieces...) {
		if err := need(id, 0); err != nil {
			return Summary{}, err
		}
	}
	d := NewDecoder(Stream(ctx, source, pieces))
	for _, ok := d.Next(); ok; _, ok = d.Next() {
		for x, ok := d.Extent(); ok; x, ok = d.Extent() {
			if err := need(x.Chunk, x.Size); err != nil {
				return Summary{}, err
			}
		}
	}
	return d.Summary(), d.Err()
}
