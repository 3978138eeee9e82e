package snapshot

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"time"
)

// The stream is a run of records. A number is a varint as in Protocol Buffers, and a string is its
// length and its bytes.
//
//	entry:  type, depth, name, mode, seconds (zigzag), nanoseconds, inode, size, target
//	extent: 'x', the size of the hole before it, its own size, the 32 bytes of its chunk's id
//
// A file's extents follow its entry, in order.

const extentRecord = 'x'

// Encoder writes a tree's stream, with one Write for each record. It refuses what a [Decoder] would.
type Encoder struct {
	position
	w      io.Writer
	record []byte
}

// NewEncoder returns an encoder that writes to w.
func NewEncoder(w io.Writer) *Encoder { return &Encoder{w: w} }

// Entry adds the next entry.
func (c *Encoder) Entry(e Entry) error {
	if err := c.enter(e); err != nil {
		return err
	}
	b := binary.AppendUvarint(append(c.record[:0], byte(e.Type)), uint64(e.Depth))
	b = binary.AppendUvarint(appendString(b, e.Name), uint64(e.Mode))
	b = binary.AppendVarint(b, e.Modified.Unix())
	for _, n := range [...]uint64{uint64(e.Modified.Nanosecond()), e.Inode, uint64(e.Size)} {
		b = binary.AppendUvarint(b, n)
	}
	return c.write(appendString(b, e.Target))
}

// Extent adds a part to the latest entry.
func (c *Encoder) Extent(x Extent) error {
	hole := x.Offset - c.covered
	if err := c.cover(x); err != nil {
		return err
	}
	b := binary.AppendUvarint(append(c.record[:0], extentRecord), uint64(hole))
	return c.write(append(binary.AppendUvarint(b, uint64(x.Size)), x.Chunk[:]...))
}

func (c *Encoder) write(record []byte) error {
	c.record = record
	_, err := c.w.Write(record)
	return err
}

func appendString(b []byte, s string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}

// Decoder reads a tree's stream, and holds no more of it than one path. What breaks the format is
// [ErrCorrupt].
type Decoder struct {
	position
	r *bufio.Reader
	// err is the first, after which all that is read is zero.
	err error
}

// NewDecoder returns a decoder that reads from r.
func NewDecoder(r io.Reader) *Decoder { return &Decoder{r: bufio.NewReaderSize(r, 16<<10)} }

// Next moves to the next entry, past any extents that were not read. If there is none, see Err.
func (d *Decoder) Next() (e Entry, ok bool) {
	for _, more := d.Extent(); more; _, more = d.Extent() {
	}
	kind, ok := d.peek()
	if !ok {
		if d.summary.Entries == 0 {
			d.fail(corrupt("the tree is empty"))
		}
		return Entry{}, false
	}
	d.take(1)
	e = Entry{Type: Type(kind), Depth: int(d.number(MaxDepth)), Name: d.text(MaxName), Mode: uint32(d.number(math.MaxUint32))}
	zigzag := d.number(math.MaxUint64)
	e.Modified = time.Unix(int64(zigzag>>1)^-int64(zigzag&1), int64(d.number(uint64(time.Second-1))))
	e.Inode, e.Size, e.Target = d.number(math.MaxUint64), int64(d.number(MaxFileSize)), d.text(MaxTarget)
	if d.err == nil {
		d.judge(d.enter(e))
	}
	return e, d.err == nil
}

// Extent returns the next part of the latest entry. If there is none, see Err.
func (d *Decoder) Extent() (x Extent, ok bool) {
	if kind, ok := d.peek(); !ok || kind != extentRecord {
		return Extent{}, false
	}
	d.take(1)
	x.Offset, x.Size = d.covered+int64(d.number(MaxFileSize)), int(d.number(MaxChunk))
	if copy(x.Chunk[:], d.take(len(x.Chunk))); d.err == nil {
		d.judge(d.cover(x))
	}
	return x, d.err == nil
}

// Err is nil unless the stream could not be read to a proper end.
func (d *Decoder) Err() error { return d.err }

func (d *Decoder) fail(err error) {
	if d.err == nil {
		d.err = err
	}
}

func (d *Decoder) judge(fault error) {
	if fault != nil {
		d.fail(corrupt("%v", fault))
	}
}

// peek returns the first byte of the next record.
func (d *Decoder) peek() (byte, bool) {
	if d.err != nil {
		return 0, false
	}
	b, err := d.r.Peek(1)
	if err == nil {
		return b[0], true
	}
	if err != io.EOF {
		d.fail(err)
	}
	return 0, false
}

// take returns n bytes that are good until the next read, or none.
func (d *Decoder) take(n int) []byte {
	if d.err != nil {
		return nil
	}
	b, err := d.r.Peek(n)
	if err == io.EOF { //nolint:errorlint // Only the bare value is the stream's end.
		err = corrupt("the tree is cut short")
	}
	if d.fail(err); err != nil {
		return nil
	}
	_, _ = d.r.Discard(n) // They are buffered.
	return b
}

func (d *Decoder) number(most uint64) uint64 {
	var digits [binary.MaxVarintLen64]byte
	for i := range digits {
		if copy(digits[i:], d.take(1)); digits[i] < 0x80 {
			break
		}
	}
	n, size := binary.Uvarint(digits[:])
	if size <= 0 || n > most {
		d.judge(errors.New("the tree has a number that is too large for its place"))
		return 0
	}
	return n
}

func (d *Decoder) text(longest uint64) string { return string(d.take(int(d.number(longest)))) }
