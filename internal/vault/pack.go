package vault

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"

	"github.com/lullwake/lullwake/internal/bucket"
	"github.com/lullwake/lullwake/internal/snapshot"
	"github.com/lullwake/lullwake/internal/vault/keep"
)

// A pack is packMagic, its encoded chunks, a row for each, and the CRC-32 of the rows. A row is the
// chunk's id, ordinal (2 bytes), stored length (4) and content's size (4). Numbers are big-endian.
// A chunk has the same ordinal in each copy of its pack.
const (
	packMagic = "lullwake pack\n" + string(rune(keep.Format))
	rowSize   = len(snapshot.ID{}) + 2 + 4 + 4

	packSize, leastPackSize = 16 << 20, 1 << 20
	maxPackChunks           = 1 << 14
	maxPacks                = math.MaxUint16
)

// place is where a chunk is.
type place struct {
	// pack is a position in an index's packs.
	pack, ordinal        uint16
	offset, length, size uint32
}

func (p place) end() uint32 { return p.offset + p.length }

type row struct {
	id snapshot.ID
	place
}

// packer builds a pack in memory.
type packer struct {
	data, rows []byte
}

func (p *packer) count() int { return len(p.rows) / rowSize }

// sizeWith is what the pack would take with one more chunk.
func (p *packer) sizeWith(length int) int {
	return max(len(p.data), len(packMagic)) + len(p.rows) + length + rowSize + crc32.Size
}

// add returns the chunk's offset. A pack that outgrows a small buffer gets one of its full size at once.
func (p *packer) add(r row, encoded []byte, full int) uint32 {
	if p.data == nil {
		p.data = []byte(packMagic)
	}
	if size := p.sizeWith(len(encoded)); size > max(cap(p.data), leastPackSize/4) {
		p.data = slices.Grow(p.data, max(size, full)-len(p.data))
	}
	offset := len(p.data)
	p.data = append(p.data, encoded...)
	p.rows = binary.BigEndian.AppendUint16(append(p.rows, r.id[:]...), r.ordinal)
	p.rows = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(p.rows, uint32(len(encoded))), r.size)
	return uint32(offset)
}

// seal returns the pack, and leaves p empty.
func (p *packer) seal() []byte {
	data := binary.BigEndian.AppendUint32(append(p.data, p.rows...), crc32.ChecksumIEEE(p.rows))
	*p = packer{rows: p.rows[:0]}
	return data
}

// read returns exactly the bytes asked for.
func (f folder) read(ctx context.Context, pack keep.Object, offset, length int64) ([]byte, error) {
	data, err := f.bucket.Get(ctx, f.key(pack.Name), offset, length)
	if err == nil && int64(len(data)) != length {
		return nil, fmt.Errorf("%w: pack %s is cut short", snapshot.ErrCorrupt, pack.Name)
	}
	return data, err
}

// rows reads the index of one copy of a pack.
func (f folder) rows(ctx context.Context, pack keep.Object) ([]row, error) {
	length := int64(pack.Count*rowSize + crc32.Size)
	corrupt := fmt.Errorf("%w: the index of pack %s is damaged", snapshot.ErrCorrupt, pack.Name)
	if length > pack.Size || pack.Size > 2*packSize {
		return nil, corrupt
	}
	data, err := f.read(ctx, pack, pack.Size-length, length)
	if err != nil {
		return nil, err
	}
	data, sum := data[:length-crc32.Size], data[length-crc32.Size:]
	rows, offset := make([]row, 0, pack.Count), int64(len(packMagic))
	for b := range slices.Chunk(data, rowSize) {
		r := row{id: snapshot.ID(b)}
		b = b[len(r.id):]
		r.ordinal, r.length, r.size = binary.BigEndian.Uint16(b), binary.BigEndian.Uint32(b[2:]), binary.BigEndian.Uint32(b[6:])
		r.offset, offset = uint32(offset), offset+int64(r.length)
		rows = append(rows, r)
	}
	if crc32.ChecksumIEEE(data) != binary.BigEndian.Uint32(sum) || offset != pack.Size-length {
		return nil, corrupt
	}
	return rows, nil
}

// locate reads a pack's index from the copy given or, if a collector has replaced that, from another.
func (f folder) locate(ctx context.Context, pack keep.Object) (keep.Object, []row, error) {
	// A listing can miss both a copy that is deleted meanwhile and the one that replaces it.
	const tries = 4
	for try := 1; ; try++ {
		rows, err := f.rows(ctx, pack)
		if !errors.Is(err, bucket.ErrNotFound) {
			return pack, rows, err
		}
		if try == tries {
			return pack, nil, fmt.Errorf("%w: pack %s is not in the store", snapshot.ErrMissing, pack.Name)
		}
		var copies []keep.Object
		for object, err := range f.bucket.List(ctx, f.key(pack.Pack+".")) {
			if err != nil {
				return pack, nil, err
			}
			if o := keep.Parse(object.Key[len(f.key("")):], object.Size); o.Pack == pack.Pack {
				copies = append(copies, o)
			}
		}
		if len(copies) > 0 {
			pack = slices.MinFunc(copies, keep.Leaner)
		}
	}
}
