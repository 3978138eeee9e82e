// Package keepalive has the pings that the services and the client send to NATS.
package keepalive

import (
	"time"

	"github.com/nats-io/nats.go"
)

// NoticeSilence has a connection give up a server that has been silent for 9 to 12 s. The default takes minutes.
func NoticeSilence(o *nats.Options) error {
	o.PingInterval, o.MaxPingsOut = 3*time.Second, 3
	return nil
}
