package pace

import (
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type queue struct {
	net.Listener
	waiting []*fromSource
}

func (q *queue) Accept() (net.Conn, error) {
	if len(q.waiting) == 0 {
		return nil, io.EOF
	}
	next := q.waiting[0]
	q.waiting = q.waiting[1:]
	return next, nil
}

type fromSource struct {
	net.Conn
	source byte
	closed bool
}

func (c *fromSource) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(10, 0, 0, c.source)} }
func (c *fromSource) Close() error         { c.closed = true; return nil }

func TestASourceHoldsOnlySoManyConnections(t *testing.T) {
	q := &queue{}
	limited := Listener(q, 1)
	dial := func(source byte) net.Conn {
		c := &fromSource{source: source}
		q.waiting = append(q.waiting, c)
		accepted, _ := limited.Accept()
		assert.Equal(t, accepted == nil, c.closed)
		return accepted
	}
	first := dial(1)
	require.NotNil(t, first)
	assert.Nil(t, dial(1))
	assert.NotNil(t, dial(2))

	require.NoError(t, first.Close())
	require.NoError(t, first.Close())
	assert.NotNil(t, dial(1))
	assert.Nil(t, dial(1), "closing twice freed two places")
}
