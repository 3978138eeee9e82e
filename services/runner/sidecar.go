package runner

import (
	"context"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/services/runner/internal/sidecar"
)

// serveSidecar runs the identity sidecar until it is signalled.
func serveSidecar(socket, tokenFile string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	listener, err := listen(socket)
	if err != nil {
		return err
	}
	log := zerolog.New(os.Stderr).With().Timestamp().Str("service", "sidecar").Logger()
	log.Info().Msg("serving")
	sidecar.Run(log.WithContext(ctx), sidecar.Config{
		Listener: listener, TokenFile: tokenFile, StateFile: filepath.Join(filepath.Dir(socket), "identity.json"),
	})
	return nil
}
