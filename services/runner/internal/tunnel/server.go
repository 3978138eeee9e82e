// Package tunnel is the runner's end of ports and terminals.
package tunnel

import (
	"context"
	"io"
	"os"

	"github.com/lullwake/lullwake/services/runner/internal/process"
)

// Magic starts a connection that is for [Server.Serve]. It is as long as package wire's.
const Magic = "lulltunl"

// Host is what the server needs of the runner.
type Host interface {
	// Identity returns the owner that the journal is bound to, which is empty until a worker
	// has attached, and the pod's UID, which is empty if the runner was given none.
	Identity() (owner, podUID string)
	// AllowPort and AllowTerminal say why the policy refuses, or return nil.
	AllowPort(port int) error
	AllowTerminal() error
	// StartTerminal starts argv as it would a command, with tty as its standard streams and
	// controlling terminal. dir is relative to the workspace. The caller closes tty.
	StartTerminal(argv []string, env map[string]string, dir string, tty *os.File) (*process.Process, error)
}

// Server serves every worker's tunnels, and keeps the terminals between them.
type Server struct{}

// NewServer returns a server that ends with ctx, which must be before the processes are killed.
func NewServer(ctx context.Context, host Host) *Server { return &Server{} }

// Serve serves a connection whose [Magic] has been read, and closes it.
func (s *Server) Serve(conn io.ReadWriteCloser) error { return conn.Close() }
