package wire

import (
	"bufio"
	"context"
	"encoding/binary"
	"io"
	"slices"

	"github.com/lullwake/lullwake/internal/snapshot"
)

// Between its request and its reply, a capture or a restore carries packets both ways: a kind, a
// length of 32 bits and that many bytes. The runner asks, and the worker answers in the same order.
const (
	// packetNone is no packet. It is how the reply's frame starts.
	packetNone = 0
	// packetOffer has ids. Its answer has a byte for each, which is 1 if the chunk is missing.
	packetOffer = 'o'
	// packetChunk and packetPiece have an id and its encoded chunk. The worker's have no id.
	packetChunk = 'c'
	packetPiece = 't'
	// packetRoot has an id, and an empty answer.
	packetRoot = 'r'
	// packetWant has ids, each of which is answered by its chunk.
	packetWant   = 'w'
	packetAnswer = 'a'
	// packetProgress and packetProblem have JSON. A problem is the worker's last word.
	packetProgress = 'p'
	packetProblem  = 'x'
)

const (
	idSize    = len(snapshot.ID{})
	maxPacket = idSize + snapshot.MaxEncoded
)

type packet struct {
	kind byte
	body []byte
}

func appendPacketHeader(b []byte, kind byte, size int) []byte {
	return binary.BigEndian.AppendUint32(append(b, kind), uint32(size))
}

// read writes over p's body. It reads nothing if a frame comes next.
func (p *packet) read(in *bufio.Reader) (isPacket bool, err error) {
	if next, err := in.Peek(1); err != nil {
		return false, broken(err)
	} else if next[0] == packetNone {
		return false, nil
	}
	var header [5]byte
	if _, err := io.ReadFull(in, header[:]); err != nil {
		return false, broken(err)
	}
	size := binary.BigEndian.Uint32(header[1:])
	if size > uint32(maxPacket) {
		return false, violation("a packet of %d bytes, where the limit is %d", size, maxPacket)
	}
	p.kind, p.body = header[0], slices.Grow(p.body[:0], int(size))[:size]
	return true, readFull(in, p.body)
}

// ids is nil unless p is of a kind that lists them, and lists a proper batch.
func (p packet) ids() (ids []snapshot.ID) {
	if p.kind != packetOffer && p.kind != packetRoot && p.kind != packetWant || len(p.body)%idSize != 0 || len(p.body) > snapshot.MaxBatch*idSize {
		return nil
	}
	for id := range slices.Chunk(p.body, idSize) {
		ids = append(ids, snapshot.ID(id))
	}
	return ids
}

func (p packet) unexpected() error {
	return violation("a packet of kind %q and %d bytes", p.kind, len(p.body))
}

func appendIDs(b []byte, ids []snapshot.ID) []byte {
	for _, id := range ids {
		b = append(b, id[:]...)
	}
	return b
}

func appendFlags(b []byte, flags []bool) []byte {
	for _, flag := range flags {
		b = append(b, byte(count(flag)))
	}
	return b
}

// turns keeps answers in the order of their questions. Calls of next must not overlap.
type turns struct{ last chan struct{} }

type turn struct{ before, ended chan struct{} }

func (t *turns) next() turn {
	next := turn{before: t.last, ended: make(chan struct{})}
	t.last = next.ended
	return next
}

// await returns once the turn before has ended. One that ends unawaited must have ended ctx.
func (t turn) await(ctx context.Context) error {
	if t.before != nil {
		select {
		case <-t.before:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

func (t turn) end() { close(t.ended) }
