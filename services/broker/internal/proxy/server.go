package proxy

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/lobby"
)

const (
	maxHeaderSize = 64 << 10
	// keepAlive is longer than most clients keep an idle connection, so that they close it first.
	keepAlive = 2 * time.Minute
)

// Serve serves until the proxy's context ends, and then returns nil.
func (p *Proxy) Serve(listener net.Listener) error {
	server := &http.Server{
		Handler:                      p,
		DisableGeneralOptionsHandler: true,
		MaxHeaderBytes:               maxHeaderSize,
		ReadHeaderTimeout:            p.limits.header,
		IdleTimeout:                  keepAlive,
		ErrorLog:                     slog.NewLogLogger(zerolog.NewSlogHandler(*p.log), slog.LevelWarn),
		ConnState:                    lobby.ConnState,
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			if inside, ok := conn.(routeTunnel); ok {
				ctx = context.WithValue(ctx, routeTunnelKey{}, inside)
			}
			return lobby.ConnContext(ctx, conn)
		},
	}
	defer context.AfterFunc(p.ctx, func() { server.Close() })()
	if err := server.Serve(lobby.New(p.limits.lobby).Listen(listener)); p.ctx.Err() == nil {
		return err
	}
	return nil
}

// addressOf is zero, which is nobody's, for what is not an IP address and a port.
func addressOf(remote string) netip.Addr {
	both, _ := netip.ParseAddrPort(remote)
	return both.Addr().Unmap()
}
