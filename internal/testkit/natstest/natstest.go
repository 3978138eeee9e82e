// Package natstest runs a real NATS server inside a test.
package natstest

import (
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"
)

// Start serves JetStream on loopback until the test ends. config is in the server's own format.
func Start(t testing.TB, config string) *server.Server {
	options := &server.Options{}
	require.NoError(t, options.ProcessConfigString("host: 127.0.0.1\n"+config))
	options.Port, options.JetStream, options.StoreDir, options.NoLog, options.NoSigs = -1, true, t.TempDir(), true, true
	s, err := server.NewServer(options)
	require.NoError(t, err)
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	require.True(t, s.ReadyForConnections(time.Minute))
	return s
}

// Connect returns a connection that is closed when the test ends.
func Connect(t testing.TB, s *server.Server, options ...nats.Option) *nats.Conn {
	conn, err := nats.Connect(s.ClientURL(), options...)
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	return conn
}

// New returns a connection to a server of its own.
func New(t testing.TB) *nats.Conn { return Connect(t, Start(t, "")) }
