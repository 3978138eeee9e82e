// Package snapshot is the format of a workspace at one instant, which the runner, the worker and the
// CLI share. It does no I/O of its own, and trusts nothing that it reads.
//
// Everything is a chunk, named by the SHA-256 of its content. A file is a list of chunks. The tree is
// one stream of entries, cut into chunks that are called pieces, and the root is a chunk that lists
// those. So the root's id names all that a snapshot holds.
package snapshot

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"sync"

	"github.com/klauspost/compress/zstd"
)

const (
	// MaxChunk is the most content that a chunk has. It has at least a byte.
	MaxChunk = 1 << 20
	// MaxEncoded is the most that a chunk takes once it is encoded.
	MaxEncoded = MaxChunk + 1
)

// The first byte of an encoded chunk says what the rest is.
const (
	encodingRaw = iota
	encodingZstd
)

var (
	// ErrMissing means that a chunk is not in the store.
	ErrMissing = errors.New("a chunk is missing")
	// ErrCorrupt means that a chunk is not what its id says, or that a tree breaks the format.
	ErrCorrupt = errors.New("the snapshot is corrupt")
	// ErrVersion means that a later release wrote the tree.
	ErrVersion = errors.New("the snapshot has a later format")
)

func corrupt(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrCorrupt, fmt.Sprintf(format, args...))
}

// ID names a chunk. As text it is lower-case hex.
type ID [sha256.Size]byte

// Sum returns the id of the chunk with that content.
func Sum(content []byte) ID { return sha256.Sum256(content) }

func (id ID) String() string { return hex.EncodeToString(id[:]) }

func (id ID) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, id[:]), nil }

func (id *ID) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(id)) {
		return fmt.Errorf("%.80q is not a chunk's id", text)
	}
	_, err := hex.Decode(id[:], text)
	return err
}

// These are pooled so that an idle process keeps none. Their options are valid.
var (
	compressors = sync.Pool{New: func() any {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
			zstd.WithEncoderCRC(false), zstd.WithWindowSize(MaxChunk), zstd.WithLowerEncoderMem(true))
		return e
	}}
	decompressors = sync.Pool{New: func() any {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(MaxChunk))
		return d
	}}
)

// Encode returns a chunk as it is sent and stored: compressed if that saves a sixteenth. It writes
// over buffer, if that has room.
func Encode(buffer, content []byte) []byte {
	e := compressors.Get().(*zstd.Encoder)
	defer compressors.Put(e)
	if buffer = e.EncodeAll(content, append(buffer[:0], encodingZstd)); len(buffer) <= len(content)-len(content)/16 {
		return buffer
	}
	return append(append(buffer[:0], encodingRaw), content...)
}

// Decode reverses [Encode], and fails with [ErrCorrupt] unless the content is that of id. It writes
// over buffer, if that has room, and never shares memory with encoded.
func Decode(buffer []byte, id ID, encoded []byte) (content []byte, err error) {
	switch {
	case len(encoded) < 2 || len(encoded) > MaxEncoded:
		return nil, corrupt("chunk %s takes %d bytes", id, len(encoded))
	case encoded[0] == encodingRaw:
		content = append(buffer[:0], encoded[1:]...)
	case encoded[0] == encodingZstd:
		d := decompressors.Get().(*zstd.Decoder)
		defer decompressors.Put(d)
		if content, err = d.DecodeAll(encoded[1:], buffer[:0]); err != nil {
			return nil, corrupt("chunk %s cannot be decompressed: %v", id, err)
		}
	default:
		return nil, corrupt("chunk %s has the encoding %d", id, encoded[0])
	}
	if len(content) == 0 || len(content) > MaxChunk || Sum(content) != id {
		return nil, corrupt("chunk %s has other content than its id says", id)
	}
	return content, nil
}
