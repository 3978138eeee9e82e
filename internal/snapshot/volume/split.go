package volume

import (
	"errors"
	"io"
	"os"

	"github.com/restic/chunker"
	"golang.org/x/sys/unix"

	"github.com/lullwake/lullwake/internal/snapshot"
)

// A chunk ends where its content says, so an insertion changes few. With other numbers here, new
// snapshots would share nothing of large files with old ones.
const (
	polynomial  = chunker.Pol(0x3DA3358B4DC173)
	leastChunk  = 256 << 10
	averageBits = 17
)

// splitter cuts files into chunks, and passes over their holes.
type splitter struct{ chunker *chunker.Chunker }

// split gives take the chunks of f, in order. Each is in a buffer that room has returned for at most so many bytes.
func (s *splitter) split(f *os.File, size int64, room func(most int) ([]byte, error), take func(offset int64, content []byte) error) error {
	for offset := int64(0); offset < size; {
		start, end, err := nextData(f, offset, size)
		if err != nil {
			return err
		}
		next := s.chunksOf(io.NewSectionReader(f, start, end-start))
		for offset = start; offset < end; {
			content, err := room(int(min(end-offset, snapshot.MaxChunk)))
			if err != nil {
				return err
			}
			if content, err = next(content); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
				return errChanged
			} else if err != nil {
				return err
			}
			if err := take(offset, content); err != nil {
				return err
			}
			offset += int64(len(content))
		}
	}
	return nil
}

// chunksOf returns what reads the next chunk of a run of data.
func (s *splitter) chunksOf(run *io.SectionReader) func(buffer []byte) ([]byte, error) {
	if run.Size() <= leastChunk {
		return func(buffer []byte) ([]byte, error) {
			n, err := io.ReadFull(run, buffer[:run.Size()])
			return buffer[:n], err
		}
	}
	if s.chunker == nil {
		s.chunker = chunker.New(nil, polynomial)
	}
	s.chunker.ResetWithBoundaries(run, polynomial, leastChunk, snapshot.MaxChunk)
	s.chunker.SetAverageBits(averageBits)
	return func(buffer []byte) ([]byte, error) {
		chunk, err := s.chunker.Next(buffer)
		return chunk.Data, err
	}
}

// nextData returns the first run of data from offset on, which is an empty one at size if there is none.
func nextData(f *os.File, offset, size int64) (start, end int64, err error) {
	switch start, err = f.Seek(offset, unix.SEEK_DATA); {
	case errors.Is(err, unix.ENXIO):
		return size, size, nil
	case err != nil:
		return offset, size, nil // The file system knows no holes.
	}
	if end, err = f.Seek(start, unix.SEEK_HOLE); errors.Is(err, unix.ENXIO) {
		err = errChanged
	}
	return min(start, size), min(end, size), err
}
