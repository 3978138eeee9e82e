package broker

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/store"
)

const (
	// clientTimeout is for a whole request, and for a whole answer. Both are small.
	clientTimeout  = 15 * time.Second
	maxHeaderBytes = 8 << 10
	// shutdownGrace lets a handshake finish, whose bootstrap value is spent.
	shutdownGrace = 3 * time.Second
	healthTimeout = 3 * time.Second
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

// health leaves the API server out of readiness: without it, live identities and keys still work.
func health(conn *nats.Conn, s *store.Store) http.Handler {
	live := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		_, _ = io.WriteString(w, "ok\n")
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /livez", live)
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), healthTimeout)
		defer cancel()
		err := nats.ErrDisconnected
		if conn.IsConnected() {
			_, err = s.Binding(ctx, netip.IPv4Unspecified())
		}
		if err != nil {
			zerolog.Ctx(ctx).Warn().Err(err).Msg("not ready")
			http.Error(w, "NATS cannot be read", http.StatusServiceUnavailable)
			return
		}
		live(w, r)
	})
	return mux
}
