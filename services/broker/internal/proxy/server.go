package proxy

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"github.com/rs/zerolog"
)

const (
	maxHeaderSize = 64 << 10
	// keepAlive is longer than most clients keep an idle connection, so that they close it first.
	keepAlive = 2 * time.Minute
)

// Serve serves until the proxy's context ends, and then returns nil.
func (p *Proxy) Serve(listener net.Listener) error {
	lobby := &lobby{most: p.limits.waiting, inside: map[netip.Addr]map[net.Conn]struct{}{}}
	server := &http.Server{
		Handler:                      p,
		DisableGeneralOptionsHandler: true,
		MaxHeaderBytes:               maxHeaderSize,
		ReadHeaderTimeout:            p.limits.header,
		IdleTimeout:                  keepAlive,
		ErrorLog:                     slog.NewLogLogger(zerolog.NewSlogHandler(*p.log), slog.LevelWarn),
		ConnState: func(conn net.Conn, state http.ConnState) {
			if !lobby.note(conn, state) {
				p.log.Warn().Stringer("from", conn.RemoteAddr()).Msg("closed a connection from an address that has too many unused ones")
				conn.Close()
			}
		},
	}
	defer context.AfterFunc(p.ctx, func() { server.Close() })()
	if err := server.Serve(listener); p.ctx.Err() == nil {
		return err
	}
	return nil
}

// lobby bounds the connections that have no request on them, and so count against no session.
type lobby struct {
	most int

	mu     sync.Mutex
	inside map[netip.Addr]map[net.Conn]struct{}
}

// note reports whether the connection may stay open.
func (l *lobby) note(conn net.Conn, state http.ConnState) bool {
	from := addressOf(conn.RemoteAddr().String())
	l.mu.Lock()
	defer l.mu.Unlock()
	switch waiting := l.inside[from]; {
	case state != http.StateNew && state != http.StateIdle:
		if delete(waiting, conn); len(waiting) == 0 {
			delete(l.inside, from)
		}
	case len(waiting) >= l.most:
		return false
	case waiting == nil:
		l.inside[from] = map[net.Conn]struct{}{conn: {}}
	default:
		waiting[conn] = struct{}{}
	}
	return true
}

// addressOf is zero, which is nobody's, for what is not an IP address and a port.
func addressOf(remote string) netip.Addr {
	both, _ := netip.ParseAddrPort(remote)
	return both.Addr().Unmap()
}
