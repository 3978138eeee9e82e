package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/nats-io/nats.go"

	"github.com/lullwake/lullwake/internal/dev/connection"
	"github.com/lullwake/lullwake/internal/service"
)

const devAdvice = "Start it with 'lullwake dev', or name another with --dir, --nats-url or $LULLWAKE_NATS_URL."

var errNoDev = errors.New("no lullwake dev is running")

// A natsServer is the one that the flags and variables lead to.
type natsServer struct {
	*service.NATS
	// dir and dev are set if it is that of a lullwake dev.
	dir string
	dev *connection.Info
}

func (a *app) findServer() (natsServer, error) {
	url := a.natsURL
	if url == "" && a.dir == "" {
		url = os.Getenv("LULLWAKE_NATS_URL")
	}
	if url != "" {
		a.nats.URL = url
		return natsServer{NATS: a.nats}, a.natsFlags.Resolve(os.Getenv)
	}
	dir := a.dir
	if dir == "" {
		var err error
		if dir, err = connection.DefaultDir(); err != nil {
			return natsServer{}, err
		}
	}
	info, err := connection.Read(dir)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w in %s\n%s", errNoDev, dir, devAdvice)
	}
	// Certificates and keys are meant for another server.
	return natsServer{NATS: &service.NATS{URL: info.NATSURL, Name: a.nats.Name}, dir: dir, dev: &info}, err
}

// advise adds what to check to a failure to connect.
func (s natsServer) advise(err error) error {
	switch {
	case err == nil:
		return nil
	case s.dev != nil:
		return fmt.Errorf("the lullwake dev in %s is not answering: %w\n%s", s.dir, err, devAdvice)
	case service.Refused(err):
		return err
	}
	return fmt.Errorf("%w\nCheck that the server is up, and the address and credentials in --nats-url or $LULLWAKE_NATS_URL", err)
}

// operate gives use a connection for JetStream's own API. NATS answers a forbidden request with
// silence and a notice on the side, so that notice ends the context and becomes the error.
func (s natsServer) operate(ctx context.Context, use func(context.Context, *nats.Conn) error) error {
	ctx, forbid := context.WithCancelCause(ctx)
	defer forbid(nil)
	conn, err := s.Dial(nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
		if errors.Is(err, nats.ErrPermissionViolation) {
			forbid(err)
		}
	}))
	if err != nil {
		return s.advise(fmt.Errorf("connect to NATS: %w", err))
	}
	defer conn.Close()
	err = use(ctx, conn)
	if cause := context.Cause(ctx); errors.Is(cause, nats.ErrPermissionViolation) {
		return errors.New(cause.Error() + "\nUse an operator's NATS credentials, such as the services': a tenant's do not reach JetStream's API.")
	}
	return err
}
