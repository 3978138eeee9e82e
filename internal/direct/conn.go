package direct

import (
	"bufio"
	"crypto/tls"
	"net"
	"sync"
)

// conn is a secured connection, whose [tls.Conn] runs over under.
type conn struct {
	*tls.Conn
	under   *gatherer
	writing sync.Mutex
}

func secure(raw net.Conn, end func(net.Conn, *tls.Config) *tls.Conn, config *tls.Config) *conn {
	under := &gatherer{Conn: raw}
	return &conn{Conn: end(under, config), under: under}
}

// Close leaves out TLS's farewell, which would wait for a peer that has died. The protocols that
// the connection carries notice a cut by themselves.
func (c *conn) Close() error { return c.under.Close() }

// Write spares bulk data the system call that TLS would make for each record.
func (c *conn) Write(b []byte) (int, error) {
	const recordSize = 16 << 10
	c.writing.Lock()
	defer c.writing.Unlock()
	if len(b) <= recordSize {
		return c.Conn.Write(b)
	}
	c.under.gather()
	n, err := c.Conn.Write(b)
	if late := c.under.flush(); err == nil && late != nil {
		return 0, late
	}
	return n, err
}

// buffers are shared, as a worker has thousands of connections and most are quiet.
var buffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 256<<10) }}

// gatherer joins the writes between gather and flush.
type gatherer struct {
	net.Conn
	// mu is needed because TLS may also write while it reads.
	mu  sync.Mutex
	out *bufio.Writer
}

func (g *gatherer) gather() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.out = buffers.Get().(*bufio.Writer)
	g.out.Reset(g.Conn)
}

func (g *gatherer) Write(b []byte) (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.out == nil {
		return g.Conn.Write(b)
	}
	return g.out.Write(b)
}

func (g *gatherer) flush() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	err := g.out.Flush()
	g.out.Reset(nil)
	buffers.Put(g.out)
	g.out = nil
	return err
}
