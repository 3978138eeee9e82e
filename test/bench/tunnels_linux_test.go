package bench

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// BenchmarkTunnel times a terminal's echo and, in a pod, where busybox has a server, a port.
func BenchmarkTunnel(b *testing.B) {
	_, session := awakeSession(b)
	b.Run("keystroke", func(b *testing.B) {
		terminal, err := session.Terminal(b.Context(), client.TerminalOptions{Command: events.Command{Line: "stty raw -echo; printf .; cat"}})
		require.NoError(b, err)
		defer terminal.Close()
		key := make([]byte, 1)
		_, err = terminal.Read(key)
		for err == nil && b.Loop() {
			if _, err = terminal.Write(key); err == nil {
				_, err = terminal.Read(key)
			}
		}
		require.NoError(b, err)
	})
	if !harness.OnKubernetes {
		return
	}
	const size = 64 << 20
	run(b, session, "head -c 67108864 /dev/urandom > large && httpd -p 127.0.0.1:8080")
	b.Run("connect", func(b *testing.B) {
		for b.Loop() {
			conn, err := session.Dial(b.Context(), 8080)
			require.NoError(b, err)
			require.NoError(b, conn.Close())
		}
	})
	b.Run("download", func(b *testing.B) {
		b.SetBytes(size)
		for b.Loop() {
			conn, err := session.Dial(b.Context(), 8080)
			require.NoError(b, err)
			_, err = io.Copy(conn, strings.NewReader("GET /large HTTP/1.0\r\n\r\n"))
			require.NoError(b, err)
			n, err := io.Copy(io.Discard, conn)
			require.NoError(b, err)
			require.Greater(b, n, int64(size))
			require.NoError(b, conn.Close())
		}
	})
}
