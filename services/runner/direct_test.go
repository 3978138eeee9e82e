package runner_test

import (
	"crypto/rand"
	"net"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/dev/ports"
	"github.com/lullwake/lullwake/internal/direct"
	"github.com/lullwake/lullwake/internal/tunnel"
	"github.com/lullwake/lullwake/internal/wire"
)

func freePort(t *testing.T) int {
	t.Parallel()
	block, err := ports.Reserve(0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = block.Close() })
	return block.Port(0)
}

// withPort starts a runner whose template names a port.
func withPort(t *testing.T, port int) *sandbox {
	s := newSandbox(t)
	s.prepare = func(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, direct.PortVariable+"="+strconv.Itoa(port)) }
	s.serve()
	s.attach()
	return s
}

func (s *sandbox) pair(self direct.Identity) (net.Conn, direct.Key, error) {
	stream, err := net.Dial("unix", filepath.Join(s.dir, "sock"))
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = stream.Close() })
	key, err := self.Pair(stream)
	return stream, key, err
}

func TestWorkAndTunnelsComeByThePortOnceTheKeysAreExchanged(t *testing.T) {
	port := freePort(t)
	s := withPort(t, port)
	self := direct.NewIdentity(rand.Text())
	stream, pinned, err := s.pair(self)
	require.NoError(t, err)
	connect := func() (net.Conn, error) {
		raw, err := net.Dial("tcp", ports.Address(port))
		require.NoError(t, err)
		return self.Greet(t.Context(), raw, func(key direct.Key) bool { return key == pinned })
	}
	secured, err := connect()
	require.NoError(t, err)
	for _, conn := range []net.Conn{stream, secured} {
		s.fence++
		clear(s.results)
		s.Client, _, err = wire.Attach(t.Context(), conn, wire.Hello{Owner: owner, PodUID: podUID, Fence: s.fence})
		require.NoError(t, err)
		require.Equal(t, "hi\n", s.sh("echo hi"))
	}

	secured, err = connect()
	require.NoError(t, err)
	order := tunnel.Order{Owner: owner, PodUID: podUID, Request: tunnel.Request{Version: tunnel.Version, Port: port}}
	_, err = tunnel.DialLink(t.Context(), secured).Open(t.Context(), order, nil)
	require.Equal(t, tunnel.Denied, tunnel.CodeOf(err), "%v", err)

	s.restart(syscall.SIGTERM)
	_, err = connect()
	require.ErrorIs(t, err, direct.ErrStranger)
}

func TestARunnerThatCannotHaveItsPortServesItsSocket(t *testing.T) {
	port := freePort(t)
	holder, err := net.Listen("tcp", ports.Address(port))
	require.NoError(t, err)
	defer holder.Close()
	s := withPort(t, port)
	_, _, err = s.pair(direct.NewIdentity(rand.Text()))
	require.Error(t, err)
	require.Equal(t, "hi\n", s.sh("echo hi"))
}
