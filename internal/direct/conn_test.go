package direct

import (
	"bytes"
	"crypto/rand"
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// counted counts writes.
type counted struct {
	net.Conn
	writes atomic.Int32
}

func (c *counted) Write(b []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(b)
}

func connected(t *testing.T) (worker, runner net.Conn, raw *counted) {
	inner, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	listener, err := Listen(inner)
	require.NoError(t, err)
	defer listener.Close()
	self := NewIdentity(rand.Text())
	require.NoError(t, listener.Pair(bytes.NewBuffer(bytes.Clone(self.public()))))
	raw = &counted{}
	raw.Conn, err = net.Dial("tcp", inner.Addr().String())
	require.NoError(t, err)
	worker, err = self.Greet(t.Context(), raw, func(key Key) bool { return key == keyOf(listener.self.public()) })
	require.NoError(t, err)
	runner, err = listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = worker.Close(), runner.Close() })
	return worker, runner, raw
}

func TestEachWriteArrivesWholeInFewCalls(t *testing.T) {
	worker, runner, raw := connected(t)
	for size, calls := range map[int]int32{1: 1, 16 << 10: 1, 16<<10 + 1: 1, 200 << 10: 1, 1 << 20: 5} {
		sent, got, before := make([]byte, size), make([]byte, size), raw.writes.Load()
		_, _ = rand.Read(sent)
		written := make(chan error)
		go func() {
			_, err := worker.Write(sent)
			written <- err
		}()
		_, err := io.ReadFull(runner, got)
		require.NoError(t, err)
		require.NoError(t, <-written)
		require.True(t, bytes.Equal(sent, got), size)
		require.Equal(t, calls, raw.writes.Load()-before, size)
	}
}

// The wire ends an attachment that has gone silent by closing it.
func TestCloseInterruptsAWriteToAPeerThatHasStoppedReading(t *testing.T) {
	worker, runner, _ := connected(t)
	written := make(chan error)
	go func() {
		_, err := worker.Write(make([]byte, 64<<20))
		written <- err
	}()
	_, err := runner.Read(make([]byte, 1))
	require.NoError(t, err)
	require.NoError(t, worker.Close())
	require.ErrorIs(t, <-written, net.ErrClosed)
}
