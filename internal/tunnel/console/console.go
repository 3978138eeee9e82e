// Package console is what a terminal's client and the runner say to each other inside a tunnel.
//
// Both directions number their bytes, and each sender keeps what has not been acknowledged. So a
// new tunnel can carry on exactly where a broken one stopped.
package console

import (
	"encoding/binary"
	"fmt"
	"io"
	"time"

	"github.com/lullwake/lullwake/internal/tunnel"
)

const (
	// MaxInput is how many typed bytes may be unacknowledged.
	MaxInput = 64 << 10
	// MaxOutput is the same for output, and so how much of it a terminal keeps.
	MaxOutput = 256 << 10
	// Grace is how long a terminal waits for a client whose tunnel broke.
	Grace = 5 * time.Minute

	maxData = 16 << 10
	// A message is its kind, its number, a length and that much data.
	headerSize = 1 + 8 + 2
)

// Kind says what a message's number means.
type Kind byte

// The kinds of message.
const (
	// Data has the offset of its first byte.
	Data Kind = iota + 1
	// Ack has the offset up to which data has been consumed.
	Ack
	// Exit has the exit code, and follows the last output.
	Exit
	// Resize has the rows and the columns.
	Resize
	// Detach leaves the terminal running, and Hangup ends it. The runner closes the tunnel in answer.
	Detach
	Hangup
)

// Message is one thing said. The zero value is nothing.
type Message struct {
	Kind   Kind
	Number uint64
	Data   []byte
}

// Resized returns the message that sets a size.
func Resized(size tunnel.Size) Message {
	return Message{Kind: Resize, Number: uint64(size.Rows)<<16 | uint64(size.Cols)}
}

// Size is that of a Resize.
func (m Message) Size() tunnel.Size {
	return tunnel.Size{Rows: uint16(m.Number >> 16), Cols: uint16(m.Number)}
}

// Read reads a message.
func Read(r io.Reader) (Message, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return Message{}, err
	}
	m := Message{Kind: Kind(header[0]), Number: binary.BigEndian.Uint64(header[1:]), Data: make([]byte, binary.BigEndian.Uint16(header[9:]))}
	if m.Kind < Data || m.Kind > Hangup {
		return Message{}, fmt.Errorf("a terminal message of kind %d", m.Kind)
	}
	_, err := io.ReadFull(r, m.Data)
	return m, err
}

// Write writes a message.
func Write(w io.Writer, m Message) error {
	b := binary.BigEndian.AppendUint64([]byte{byte(m.Kind)}, m.Number)
	_, err := w.Write(append(binary.BigEndian.AppendUint16(b, uint16(len(m.Data))), m.Data...))
	return err
}

// Tail is the last part of a numbered run of bytes. Slices of it never change.
type Tail struct {
	start uint64
	bytes []byte
}

// Start is the offset of the first byte kept.
func (t *Tail) Start() uint64 { return t.start }

// End is the offset of the next byte.
func (t *Tail) End() uint64 { return t.start + uint64(len(t.bytes)) }

// Len is how many bytes are kept.
func (t *Tail) Len() int { return len(t.bytes) }

// Append adds bytes at the end.
func (t *Tail) Append(b []byte) { t.bytes = append(t.bytes, b...) }

// Forget drops what lies before offset.
func (t *Tail) Forget(offset uint64) {
	offset = t.Clamp(offset)
	t.start, t.bytes = offset, t.bytes[offset-t.start:]
}

// Clamp returns the offset nearest to the given one from Start to End.
func (t *Tail) Clamp(offset uint64) uint64 { return min(max(offset, t.start), t.End()) }

// From returns a message with the next bytes that are kept from offset on.
func (t *Tail) From(offset uint64) Message {
	offset = t.Clamp(offset)
	rest := t.bytes[offset-t.start:]
	return Message{Kind: Data, Number: offset, Data: rest[:min(len(rest), maxData)]}
}

// End is the offset that follows a Data message.
func (m Message) End() uint64 { return m.Number + uint64(len(m.Data)) }

// After returns what a Data message has from offset on.
func (m Message) After(offset uint64) []byte {
	return m.Data[min(max(offset, m.Number)-m.Number, uint64(len(m.Data))):]
}
