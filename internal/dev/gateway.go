package dev

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/services/gateway"
)

// gatewayGrace is short because the services that a request waits for are stopping too.
const gatewayGrace = time.Second

func (d *dev) runGateway(ctx context.Context, conn *nats.Conn, ready func()) error {
	c := gateway.Config{
		Listener: d.web, NATS: conn, NATSURL: d.info.NATSURL, Catalog: d.catalog,
		Tokens: map[string]string{d.info.Token: catalog.DefaultName},
		// Whoever has this password can do everything already, and it outlasts a restart.
		Secrets: []string{d.folder.NATSPassword},
		Hosts:   []string{"127.0.0.1", "localhost"},
		Limits:  gateway.DefaultLimits(), Check: d.health, Ready: ready,
	}
	c.Limits.ShutdownGrace = gatewayGrace
	// Directly under localhost, each port would be a site of its own, and get no cookie from the others' pages.
	if err := c.Ports.Set(fmt.Sprintf("http://*.lullwake.localhost:%d", d.web.Addr().(*net.TCPAddr).Port)); err != nil {
		return err
	}
	return gateway.Run(ctx, c)
}
