package lobby

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheOldestOfTheLargestSourceMakesRoom(t *testing.T) {
	l := New(10)
	var evicted []string
	enter := func(name string, size int) *Guest {
		g := l.Enter(name[:1], func() { evicted = append(evicted, name) })
		g.Grow(size)
		return g
	}
	a1, b1 := enter("a1", 3), enter("b1", 2)
	enter("b2", 5)
	assert.Empty(t, evicted)
	enter("c1", 1)
	assert.Equal(t, []string{"b1"}, evicted)

	b1.Grow(100)
	b1.Leave()
	a1.Leave()
	a1.Leave()
	enter("c2", 4)
	assert.Len(t, evicted, 1, "those who have left take no room")
	enter("d1", 11)
	assert.Equal(t, []string{"b1", "d1"}, evicted)
	assert.Zero(t, l.free)
	assert.Len(t, l.sources, 2)
}

type pipes struct{ net.Listener }

func (pipes) Accept() (net.Conn, error) {
	near, far := net.Pipe()
	go func() { _, _ = io.Copy(far, far) }()
	return near, nil
}

func TestAConnectionWaitsUnlessARequestOfItsIsAdmitted(t *testing.T) {
	l := New(2 * BaseSize)
	accept := func() net.Conn {
		conn, err := l.Listen(pipes{}).Accept()
		require.NoError(t, err)
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	echo := func(conn net.Conn) error {
		if _, err := conn.Write([]byte("a")); err != nil {
			return err
		}
		_, err := conn.Read(make([]byte, 1))
		return err
	}
	known := accept()
	ctx := ConnContext(context.Background(), tls.Server(known, nil))
	releaseOne, releaseOther := Admit(ctx), Admit(ctx)
	releaseOne()

	older, newer := accept(), accept()
	require.NoError(t, echo(known))
	require.NoError(t, echo(newer))
	require.Error(t, echo(older), "what the newer one sent takes room")
	ConnState(newer, http.StateIdle)
	assert.Equal(t, BaseSize, l.free)

	releaseOther()
	assert.Zero(t, l.free)
	known.Close()
	newer.Close()
	assert.Empty(t, l.sources)
}

func TestSource(t *testing.T) {
	for host, want := range map[string]string{
		"192.0.2.1:80": "192.0.2.1", "::ffff:192.0.2.1": "192.0.2.1", "[2001:db8::1]:80": "2001:db8::/64", "[2001:db8::2]": "2001:db8::/64", "pipe": "",
	} {
		assert.Equal(t, want, Source(host), host)
	}
}
