package harness

import (
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// ReplaceRunner has the worker's next attachments to a local sandbox reach serve, until restore is called.
func (s *Stack) ReplaceRunner(t testing.TB, sandbox string, serve func(net.Conn)) (restore func()) {
	t.Helper()
	// The sandbox's own folder is too long for a socket's address.
	dir, err := os.MkdirTemp("", "runner")
	require.NoError(t, err)
	listener, err := net.Listen("unix", filepath.Join(dir, "socket"))
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = listener.Close(), os.RemoveAll(dir) })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go serve(conn)
		}
	}()
	sockets, err := filepath.Glob(filepath.Join(s.LocalDir, "sandboxes", sandbox, "*.sock"))
	require.NoError(t, err)
	require.Len(t, sockets, 1)
	require.NoError(t, os.Rename(sockets[0], sockets[0]+".real"))
	require.NoError(t, os.Symlink(listener.Addr().String(), sockets[0]))
	return func() { require.NoError(t, os.Rename(sockets[0]+".real", sockets[0])) }
}
