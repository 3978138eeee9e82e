package journal

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"slices"

	"github.com/lullwake/lullwake/internal/wire"
)

// The file is two checkpoint slots and then a ring of entries. All of it is allocated ahead,
// so the journal keeps working on a volume that the user has filled.
const (
	magic   = "LULLWAKE"
	version = 1

	// A slot holds the magic, the version, a length, a checksum and a checkpoint as JSON.
	slotSize   = 64 << 10
	slotHeader = len(magic) + 12
	ringStart  = 2 * slotSize

	// An entry holds its size, a checksum, the length of a note, the note and an item.
	entryHeader = 12

	fullRing  = 8 << 20
	leastRing = 256 << 10
)

var (
	order      = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// checkpoint is all that the journal knows, but for the entries of the ring.
type checkpoint struct {
	Serial         uint64           `json:"serial"`
	ID             string           `json:"id"`
	WorkspaceEmpty bool             `json:"workspaceEmpty"`
	Owner          string           `json:"owner"`
	Fence          uint64           `json:"fence"`
	Ring           uint64           `json:"ring"`
	Head           place            `json:"head"`
	Work           map[string]*work `json:"work"`
	// Unfilled says that every attachment so far has come to restore the workspace, and none has.
	Unfilled bool `json:"unfilled,omitempty"`
}

// place is a point between two entries.
type place struct {
	// Offset counts all the bytes ever put in the ring.
	Offset uint64 `json:"offset"`
	// Sum is the checksum of the entry before, and seeds that of the next. So neither an entry
	// from an earlier lap nor one that followed a torn entry can be taken for the next.
	Sum uint32 `json:"sum"`
}

// file reads and writes the journal's format.
type file struct {
	f *os.File
	// synced is the same file, where each write syncs what it wrote and leaves the ring alone.
	synced *os.File
	// durable is the slot of the last synced checkpoint. Writes go to the other.
	durable int
}

// load returns the latest whole checkpoint, or nil if there is none.
func (f *file) load() (*checkpoint, error) {
	// A killed runner may have left its last checkpoint in the page cache only.
	if err := syncData(f.f); err != nil {
		return nil, err
	}
	var latest *checkpoint
	b := make([]byte, slotSize)
	for slot := range 2 {
		if _, err := f.f.ReadAt(b, int64(slot)*slotSize); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		c, err := parseSlot(b)
		if err != nil {
			return nil, err
		}
		if c != nil && (latest == nil || c.Serial > latest.Serial) {
			latest, f.durable = c, slot
		}
	}
	return latest, nil
}

// parseSlot returns nil for a slot that is blank or torn.
func parseSlot(b []byte) (*checkpoint, error) {
	if string(b[:len(magic)]) != magic {
		return nil, nil
	}
	fields, body := b[len(magic):], b[slotHeader:]
	if v := order.Uint32(fields); v > version {
		return nil, fmt.Errorf("it has format %d, and this runner reads up to %d: use a newer runner", v, version)
	}
	size := order.Uint32(fields[4:])
	if size == 0 || size > uint32(len(body)) || crc32.Checksum(body[:size], castagnoli) != order.Uint32(fields[8:]) {
		return nil, nil
	}
	var c checkpoint
	if err := json.Unmarshal(body[:size], &c); err != nil {
		return nil, fmt.Errorf("its checkpoint is malformed: %w", err)
	}
	return &c, nil
}

func (f *file) save(c *checkpoint, sync bool) error {
	c.Serial++
	body, err := json.Marshal(c)
	if err != nil {
		return err
	}
	if len(body) > slotSize-slotHeader {
		return fmt.Errorf("a checkpoint of %d bytes does not fit its slot", len(body))
	}
	b := order.AppendUint32([]byte(magic), version)
	b = order.AppendUint32(b, uint32(len(body)))
	b = order.AppendUint32(b, crc32.Checksum(body, castagnoli))
	b, at := append(b, body...), int64(1-f.durable)*slotSize
	if !sync {
		_, err := f.f.WriteAt(b, at)
		return err
	}
	if err := writeSynced(f.synced, b, at); err != nil {
		return err
	}
	f.durable = 1 - f.durable
	return nil
}

// grow allocates the largest ring up to want that the volume has room for, and returns its size.
func (f *file) grow(have, want uint64) (uint64, error) {
	var err error
	for ring := want; ring >= max(have, leastRing); ring /= 2 {
		if err = allocate(f.f, int64(ringStart+ring)); err == nil {
			return ring, nil
		}
		// Give back what the failed attempt took.
		if err := f.f.Truncate(int64(ringStart + have)); err != nil {
			return 0, err
		}
	}
	return 0, fmt.Errorf("reserve room on the volume: %w", err)
}

// extend writes zeros from the end of f up to size.
func extend(f *os.File, size int64) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	zeros := make([]byte, slotSize)
	for at := info.Size(); at < size; at += slotSize {
		if _, err := f.WriteAt(zeros[:min(slotSize, size-at)], at); err != nil {
			return err
		}
	}
	return nil
}

// around does a read or write that may wrap around the end of the ring.
func around(do func([]byte, int64) (int, error), b []byte, offset, ring uint64) error {
	at := offset % ring
	first := min(uint64(len(b)), ring-at)
	if _, err := do(b[:first], int64(ringStart+at)); err != nil {
		return err
	}
	_, err := do(b[first:], ringStart)
	return err
}

// encodeEntry writes over buffer, if that has room. It leaves the checksum to writeEntry.
func encodeEntry(buffer, note []byte, item wire.OutboxItem) ([]byte, error) {
	b, err := wire.AppendOutboxItem(append(append(buffer[:0], make([]byte, entryHeader)...), note...), item)
	if err != nil {
		return nil, err
	}
	order.PutUint32(b, uint32(len(b)))
	order.PutUint32(b[8:], uint32(len(note)))
	return b, nil
}

func (f *file) writeEntry(at place, ring uint64, b []byte) (end place, err error) {
	end = place{Offset: at.Offset + uint64(len(b)), Sum: crc32.Update(at.Sum, castagnoli, b[8:])}
	order.PutUint32(b[4:], end.Sum)
	return end, around(f.f.WriteAt, b, at.Offset, ring)
}

var errNoEntry = errors.New("no whole entry")

// readEntry writes over buffer, and grows it if need be.
func (f *file) readEntry(buffer *[]byte, at place, ring uint64) (note, item []byte, end place, err error) {
	b := make([]byte, entryHeader)
	if err := around(f.f.ReadAt, b, at.Offset, ring); err != nil {
		return nil, nil, place{}, err
	}
	size, sum, noteSize := uint64(order.Uint32(b)), order.Uint32(b[4:]), uint64(order.Uint32(b[8:]))
	if size > ring || size <= entryHeader+noteSize {
		return nil, nil, place{}, errNoEntry
	}
	*buffer = slices.Grow((*buffer)[:0], int(size))
	b = (*buffer)[:size]
	if err := around(f.f.ReadAt, b, at.Offset, ring); err != nil {
		return nil, nil, place{}, err
	}
	if crc32.Update(at.Sum, castagnoli, b[8:]) != sum {
		return nil, nil, place{}, errNoEntry
	}
	b = b[entryHeader:]
	return b[:noteSize], b[noteSize:], place{Offset: at.Offset + size, Sum: sum}, nil
}
