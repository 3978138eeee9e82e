package client

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/testkit/natstest"
)

func TestASilentServerIsLeftInSecondsUnlessTheCallerSaysOtherwise(t *testing.T) {
	server := natstest.Start(t, "")
	patience := func(options ...nats.Option) time.Duration {
		c, err := Connect(server.ClientURL(), "acme", WithNATSOptions(options...))
		require.NoError(t, err)
		defer c.Close()
		return c.nc.Opts.PingInterval * time.Duration(c.nc.Opts.MaxPingsOut+1)
	}
	require.Equal(t, 12*time.Second, patience())
	require.Equal(t, 4*time.Minute, patience(nats.PingInterval(time.Minute)))
}
