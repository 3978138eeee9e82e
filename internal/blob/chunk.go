package blob

import (
	"bytes"
	"cmp"
	"fmt"
	"io"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats.go"
)

const (
	// ChunkSize is the most content that one message holds. Each message costs NATS a sync, so it is all
	// that a server takes by default.
	ChunkSize  = 1<<20 - headerRoom
	headerRoom = 4 << 10
	// smallChunk is for a link or a reader that may be slow, and leanChunk for a writer with no share.
	smallChunk = 256 << 10
	leanChunk  = 128 << 10
)

// The headers of a chunk. Those that other programs put have neither.
const (
	// indexHeader counts from 0. A chunk that is not the next is a stray copy.
	indexHeader    = "Lullwake-Chunk"
	encodingHeader = "Lullwake-Encoding"
	encodingS2     = "s2"
)

// spares are the buffers of chunks that have arrived.
type spares chan []byte

func (s spares) give(buffer []byte) {
	select {
	case s <- buffer:
	default:
	}
}

// take returns an empty buffer that size bytes can be read into.
func (s spares) take(size int64) *bytes.Buffer {
	var spare []byte
	select {
	case spare = <-s:
	default:
	}
	buffer := bytes.NewBuffer(spare[:0])
	buffer.Grow(int(size) + bytes.MinRead)
	return buffer
}

// inChunks gives use one chunk to keep while it reads the next. Neither goes on once it has returned.
func inChunks(content io.Reader, buffers spares, nextSize func() int64, use func(chunk []byte) error) error {
	used := make(chan error, 1)
	used <- nil
	for last := false; !last; {
		size := nextSize()
		chunk := buffers.take(size)
		// Not io.ReadFull, whose ErrUnexpectedEOF would look like that of a cut stream.
		n, err := chunk.ReadFrom(io.LimitReader(content, size))
		if err := cmp.Or(err, <-used); err != nil || n == 0 {
			return err
		}
		last = n < size
		go func() { used <- use(chunk.Bytes()) }()
	}
	return <-used
}

// codec compresses chunks one by one. What it expands is good until its next call.
type codec struct {
	buffer []byte
	// futile says that the last chunk did not shrink.
	futile bool
}

// compress leaves a chunk as it is unless that saves an eighth. S2 skims what it cannot shorten.
func (c *codec) compress(chunk *nats.Msg) (shrunk bool) {
	// An estimate copies nothing.
	if c.futile && s2.EstimateBlockSize(chunk.Data) < 0 {
		return false
	}
	c.buffer = s2.Encode(c.buffer[:cap(c.buffer)], chunk.Data)
	if c.futile = len(c.buffer) >= len(chunk.Data)/8*7; !c.futile {
		chunk.Data = bytes.Clone(c.buffer)
		chunk.Header.Set(encodingHeader, encodingS2)
	}
	return !c.futile
}

func (c *codec) expand(chunk *nats.Msg) ([]byte, error) {
	encoding := chunk.Header.Get(encodingHeader)
	if encoding == "" {
		return chunk.Data, nil
	}
	size, err := s2.DecodedLen(chunk.Data)
	if err == nil && size <= ChunkSize && encoding == encodingS2 {
		if c.buffer, err = s2.Decode(c.buffer, chunk.Data); err == nil {
			return c.buffer, nil
		}
	}
	return nil, fmt.Errorf("%w: a chunk cannot be read as %.20q", ErrNoObject, encoding)
}
