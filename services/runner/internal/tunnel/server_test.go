package tunnel

import (
	"io"
	"net"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/tunnel"
)

// boundHost allows every port. Terminals are tested end to end.
type boundHost struct {
	Host
	owner string
}

func (h boundHost) Identity() (owner, podUID string) { return h.owner, "pod" }
func (h boundHost) AllowPort(int) error              { return nil }

func open(t *testing.T, host Host, owner, podUID string, port int) (*tunnel.Stream, error) {
	worker, runner := net.Pipe()
	go func() {
		_, _ = io.CopyN(io.Discard, runner, int64(len(Magic)))
		_ = NewServer(t.Context(), host).Serve(runner)
	}()
	order := tunnel.Order{Request: tunnel.Request{Version: tunnel.Version, Port: port}, Owner: owner, PodUID: podUID}
	return tunnel.DialLink(t.Context(), worker).Open(t.Context(), order, nil)
}

func listen(t *testing.T) (net.Listener, int) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	number, _ := strconv.Atoi(port)
	return listener, number
}

func TestOrdersForAnotherSessionOrPodAreRefused(t *testing.T) {
	_, port := listen(t)
	_, err := open(t, boundHost{owner: "t/s/1"}, "t/s/2", "pod", port)
	assert.ErrorContains(t, err, "not bound to this session")
	_, err = open(t, boundHost{}, "", "pod", port)
	assert.ErrorContains(t, err, "not bound to this session")
	_, err = open(t, boundHost{owner: "t/s/1"}, "t/s/1", "earlier", port)
	assert.ErrorContains(t, err, "another pod")
	_, err = open(t, boundHost{owner: "t/s/1"}, "t/s/1", "pod", port+1<<16)
	assert.Equal(t, tunnel.Invalid, tunnel.CodeOf(err))
}

func TestABrokenConnectionIsAnErrorAtBothEnds(t *testing.T) {
	listener, port := listen(t)
	connect := func() (*tunnel.Stream, *net.TCPConn) {
		stream, err := open(t, boundHost{owner: "o"}, "o", "pod", port)
		require.NoError(t, err)
		conn, err := listener.Accept()
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		return stream, conn.(*net.TCPConn)
	}
	stream, conn := connect()
	stream.Abort(io.ErrUnexpectedEOF)
	_, err := io.ReadAll(conn)
	assert.ErrorIs(t, err, syscall.ECONNRESET)

	stream, conn = connect()
	require.NoError(t, conn.SetLinger(0))
	require.NoError(t, conn.Close())
	_, err = io.ReadAll(stream)
	assert.ErrorContains(t, err, "reset")
}
