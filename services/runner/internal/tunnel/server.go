// Package tunnel is the runner's end of ports and terminals.
package tunnel

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"github.com/lullwake/lullwake/internal/tunnel"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/runner/internal/clock"
	"github.com/lullwake/lullwake/services/runner/internal/mask"
	"github.com/lullwake/lullwake/services/runner/internal/process"
)

// Magic starts a connection that is for [Server.Serve]. It is as long as package wire's.
const Magic = tunnel.Magic

// maxLinks is how many workers may carry tunnels at once.
const maxLinks = 64

// Host is what the server needs of the runner.
type Host interface {
	// Identity returns the owner that the journal is bound to, which is empty until a worker
	// has attached, and the pod's UID, which is empty if the runner was given none.
	Identity() (owner, podUID string)
	// AllowPort and AllowTerminal say why the policy refuses, or return nil. They are asked only
	// once there is an owner, and so a policy.
	AllowPort(port int) error
	AllowTerminal() error
	// Samples returns what the sandbox has used.
	Samples() ([]events.Sample, error)
	// Clock times the wait for a client that is away.
	Clock() *clock.Clock
	// Secrets are to be hidden in a terminal's output.
	Secrets() *mask.Secrets
	// StartTerminal starts argv as it would a command, with tty as its standard streams and
	// controlling terminal. dir is relative to the workspace. The caller closes tty.
	StartTerminal(name string, argv []string, env map[string]string, dir string, tty *os.File) (*process.Process, error)
}

// Server serves every worker's tunnels, and keeps the terminals between them.
type Server struct {
	ctx            context.Context
	host           Host
	links, tunnels atomic.Int32

	mu        sync.Mutex
	terminals map[string]*terminal
}

// NewServer returns a server that ends with ctx, which must be before the processes are killed.
func NewServer(ctx context.Context, host Host) *Server {
	return &Server{ctx: ctx, host: host, terminals: map[string]*terminal{}}
}

// Serve serves a connection whose [Magic] has been read, and closes it.
func (s *Server) Serve(conn io.ReadWriteCloser) error {
	defer s.links.Add(-1)
	if s.links.Add(1) > maxLinks {
		return errors.Join(errors.New("too many workers carry tunnels"), conn.Close())
	}
	return tunnel.ServeLink(s.ctx, conn, func(stream *tunnel.Stream, order tunnel.Order) {
		if err := s.serve(stream, order); err != nil {
			stream.Abort(err)
		}
	})
}

func (s *Server) serve(stream *tunnel.Stream, order tunnel.Order) error {
	defer s.tunnels.Add(-1)
	switch owner, podUID := s.host.Identity(); {
	case s.tunnels.Add(1) > tunnel.MaxPerSession:
		return tunnel.Errorf(tunnel.TooMany, "the session has %d open", tunnel.MaxPerSession)
	case owner == "" || order.Owner != owner:
		return errors.New("the sandbox is not bound to this session")
	case podUID != "" && order.PodUID != podUID:
		return errors.New("the runner is in another pod")
	}
	if err := order.Validate(); err != nil {
		return err
	}
	if order.Metrics {
		return s.serveMetrics(stream)
	}
	if order.Terminal != nil {
		return s.serveTerminal(stream, order.Terminal)
	}
	return s.servePort(stream, order.Port, order.Wait)
}

func (s *Server) serveMetrics(stream *tunnel.Stream) error {
	samples, err := s.host.Samples()
	if err != nil {
		return tunnel.Errorf(tunnel.Invalid, "%v", err)
	}
	stream.Accept()
	return errors.Join(json.NewEncoder(stream).Encode(samples), stream.Close())
}
