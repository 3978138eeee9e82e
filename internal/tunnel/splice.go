package tunnel

import (
	"context"
	"errors"
	"io"
	"net"
	"time"
)

// linger is how long one end has to take what the other sent before it went.
const linger = time.Minute

// End is a side of a [Splice], with the methods of [Stream].
type End interface {
	io.ReadWriter
	CloseWrite() error
	Abort(cause error)
	Context() context.Context
}

// Splice copies both ways, passing on half-closes and errors, and ends both a and b.
func Splice(a, b End) {
	defer a.Abort(net.ErrClosed)
	defer b.Abort(net.ErrClosed)
	toA, toB := pump(a, b), pump(b, a)
	endedA, endedB := a.Context().Done(), b.Context().Done()
	var late <-chan time.Time
	for toA != nil || toB != nil {
		select {
		case <-toA:
			toA = nil
		case <-toB:
			toB = nil
		case <-endedA:
			endedA, toA, late = nil, nil, time.After(linger)
		case <-endedB:
			endedB, toB, late = nil, nil, time.After(linger)
		case <-late:
			return
		}
	}
}

func pump(to, from End) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		var room gulp
		defer room.fit(0)
		for last := 0; ; {
			buffer := room.fit(last)
			n, err := from.Read(buffer)
			last = n
			if n > 0 {
				// An end that takes no more may still have an answer waiting to be read.
				if _, err := to.Write(buffer[:n]); err != nil {
					return
				}
			}
			if errors.Is(err, io.EOF) {
				_ = to.CloseWrite() // the other direction finds out
				return
			} else if err != nil {
				to.Abort(err)
				return
			}
		}
	}()
	return done
}

// gulp is the room for a pump's next read. It is small unless data is coming in bulk.
type gulp struct {
	small [8 << 10]byte
	large *buffer
}

func (g *gulp) fit(lastRead int) []byte {
	if lastRead >= len(g.small) {
		if g.large == nil {
			g.large = buffers.Get().(*buffer)
		}
		return g.large[:wideData]
	}
	if g.large != nil {
		buffers.Put(g.large)
		g.large = nil
	}
	return g.small[:]
}
