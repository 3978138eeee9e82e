package dev

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"syscall"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/rs/zerolog"
)

const natsUser = "lullwake"

type natsServer struct {
	server *server.Server
	// url includes the credentials.
	url string
}

func startNATS(ctx context.Context, port int, dir, password string) (*natsServer, error) {
	n, err := startNATSWithin(ctx, port, dir, password, 0)
	if err != nil {
		return nil, err
	}
	// The disk has filled since the streams were given their caps, and NATS would change none of them.
	if _, reserved, _ := n.server.JetStreamReservedResources(); reserved > n.server.JetStreamConfig().MaxStore/4*3 {
		n.stop()
		return startNATSWithin(ctx, port, dir, password, 2*reserved)
	}
	return n, nil
}

// startNATSWithin goes by the free disk if maxStore is zero.
func startNATSWithin(ctx context.Context, port int, dir, password string, maxStore int64) (*natsServer, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	options := &server.Options{
		ServerName: "lullwake-dev",
		Host:       "127.0.0.1",
		Port:       port,
		Username:   natsUser,
		Password:   password,
		JetStream:  true,
		StoreDir:   dir,
		SyncAlways: true,
		NoSigs:     true,

		JetStreamMaxStore: maxStore,
	}
	if port == 0 {
		options.Port = server.RANDOM_PORT
	}
	s, err := server.NewServer(options)
	if err != nil {
		return nil, fmt.Errorf("start NATS: %w", err)
	}
	log := natsLog{zerolog.Ctx(ctx).With().Str("library", "nats-server").Logger(), make(chan error, 1)}
	s.SetLogger(log, false, false)
	n := &natsServer{server: s}

	s.Start()
	for !s.ReadyForConnections(50 * time.Millisecond) {
		select {
		case err = <-log.fatal:
		case <-ctx.Done():
			err = ctx.Err()
		default:
			continue
		}
		n.stop()
		return nil, listenError("NATS", "--nats-port", port, err)
	}
	n.url = (&url.URL{Scheme: "nats", User: url.UserPassword(natsUser, password), Host: s.Addr().String()}).String()
	return n, nil
}

func (n *natsServer) stop() {
	n.server.Shutdown()
	n.server.WaitForShutdown()
}

func listenError(what, flag string, port int, err error) error {
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("port %d, for %s, is in use: choose another with %s, or 0 for any free one", port, what, flag)
	}
	return fmt.Errorf("start %s: %w", what, err)
}

// natsLog is the server's logger, which is also its only way to say why it cannot start.
type natsLog struct {
	log   zerolog.Logger
	fatal chan error
}

func (l natsLog) Tracef(format string, args ...any)  { l.log.Trace().Msgf(format, args...) }
func (l natsLog) Debugf(format string, args ...any)  { l.log.Debug().Msgf(format, args...) }
func (l natsLog) Noticef(format string, args ...any) { l.log.Debug().Msgf(format, args...) }
func (l natsLog) Warnf(format string, args ...any)   { l.log.Warn().Msgf(format, args...) }
func (l natsLog) Errorf(format string, args ...any)  { l.log.Error().Msgf(format, args...) }

func (l natsLog) Fatalf(format string, args ...any) {
	l.Errorf(format, args...)
	cause := fmt.Errorf(format, args...)
	for _, arg := range args {
		if err, ok := arg.(error); ok {
			cause = err
		}
	}
	select {
	case l.fatal <- cause:
	default:
	}
}
