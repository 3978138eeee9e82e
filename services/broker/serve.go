package broker

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/rs/zerolog"
)

const (
	// clientTimeout is for a whole request, and for a whole answer. Both are small.
	clientTimeout  = 15 * time.Second
	maxHeaderBytes = 8 << 10
	// shutdownGrace lets a handshake finish, whose bootstrap value is spent.
	shutdownGrace = 3 * time.Second
)

// serve answers small requests until ctx ends.
func serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	requests := context.WithoutCancel(ctx)
	server := &http.Server{
		Handler:     handler,
		BaseContext: func(net.Listener) context.Context { return requests },
		ReadTimeout: clientTimeout, WriteTimeout: clientTimeout, MaxHeaderBytes: maxHeaderBytes,
		// Any sandbox can cause a failed TLS handshake, as often as it likes.
		ErrorLog: slog.NewLogLogger(zerolog.NewSlogHandler(*zerolog.Ctx(ctx)), slog.LevelDebug),
	}
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(requests, shutdownGrace)
	defer cancel()
	_ = server.Shutdown(grace) // What remains is cut off.
	return nil
}
