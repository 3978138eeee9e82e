// Package temporal runs a Temporal server on SQLite as a child process, on loopback only.
package temporal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/internal/dev/child"
	"github.com/lullwake/lullwake/internal/dev/ports"
	"github.com/lullwake/lullwake/internal/filelock"
	"github.com/lullwake/lullwake/internal/jsonfile"
)

// Namespace is the namespace that a started server has.
const Namespace = "default"

const (
	startTimeout = 2 * time.Minute
	lockTimeout  = 30 * time.Second
	// memberLife is a little over how long the pinned server believes in a member that it finds
	// in its database.
	memberLife = 21 * time.Second
)

// Config describes a server.
type Config struct {
	// Dir holds the database and the log.
	Dir string
	// PreferCLI has a new database served by the temporal CLI if that is on PATH.
	PreferCLI bool
	// NoSync skips fsync. The database then survives a kill, but not a power cut.
	NoSync bool
	// Progress is told why Open takes long, if it does.
	Progress io.Writer
}

// manifest is written once the database is complete.
type manifest struct {
	// CLI says which program made the database. Their schemas differ and neither migrates,
	// so only that one may open it.
	CLI bool `json:"cli"`
	// Ports is the block last used, which is where the database says that its members are.
	Ports int `json:"ports"`
}

// Server is a database and the ports on which it is served. It can be started again after
// its process has ended.
type Server struct {
	config  Config
	cli     bool
	program string
	ports   *ports.Block
}

// Open picks the program, building it if need be, and reserves ports until Close.
func Open(ctx context.Context, config Config) (*Server, error) {
	if err := os.MkdirAll(config.Dir, 0o700); err != nil {
		return nil, err
	}
	s := &Server{config: config}
	cli, noCLI := exec.LookPath("temporal")
	last := manifest{CLI: config.PreferCLI && noCLI == nil}
	err := jsonfile.Read(s.manifestPath(), &last)
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return nil, err
	case last.CLI && noCLI != nil:
		return nil, fmt.Errorf("the database in %s was made by the temporal CLI, which is not on PATH: put it back, or use another folder", config.Dir)
	case last.CLI:
		s.cli, s.program = true, cli
	default:
		if s.program, err = Pinned(ctx, config.Progress); err != nil {
			return nil, err
		}
	}
	// Just after a kill, the last process may still have its ports.
	lock, err := s.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	if s.ports, err = ports.Reserve(last.Ports); err != nil {
		return nil, err
	}
	if !s.cli && last.Ports != 0 && last.Ports != s.ports.Base() {
		if err := s.outwaitMembers(ctx); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, nil
}

// outwaitMembers waits until the last run's members have expired. A server on other ports would
// spend a minute trying to join them, and might join whoever has their ports now.
func (s *Server) outwaitMembers(ctx context.Context) error {
	var wait time.Duration
	for _, name := range []string{databaseFile, databaseFile + "-wal"} {
		if info, err := os.Stat(filepath.Join(s.config.Dir, name)); err == nil {
			wait = max(wait, memberLife-max(0, time.Since(info.ModTime())))
		}
	}
	if wait > 0 {
		fmt.Fprintf(s.config.Progress, "Temporal's last ports are taken. It can move to others in %s.\n", wait.Round(time.Second))
	}
	await.Sleep(ctx, wait)
	return ctx.Err()
}

// Close frees the ports.
func (s *Server) Close() error { return s.ports.Close() }

// Address returns the host:port of the gRPC frontend.
func (s *Server) Address() string { return ports.Address(s.ports.Port(frontendPort)) }

// UI returns the URL of the web UI, or "" for the pinned server, which has none.
func (s *Server) UI() string {
	if !s.cli {
		return ""
	}
	return "http://" + ports.Address(s.ports.Port(uiPort))
}

// LogPath returns the path of the latest process's output.
func (s *Server) LogPath() string { return filepath.Join(s.config.Dir, "temporal.log") }

func (s *Server) manifestPath() string { return filepath.Join(s.config.Dir, "database.json") }

// Start starts the process and returns once it can run workflows in [Namespace].
func (s *Server) Start(ctx context.Context) (*child.Process, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	process, err := s.launch(ctx)
	if err != nil {
		return nil, fmt.Errorf("start Temporal: %w", err)
	}
	go func() {
		<-process.Done()
		cancel()
	}()
	if err = s.AddNamespace(ctx, Namespace); err == nil {
		err = jsonfile.Write(s.manifestPath(), manifest{CLI: s.cli, Ports: s.ports.Base()})
	}
	if err == nil {
		return process, nil
	}
	select {
	case <-process.Done():
		return nil, s.ExitError(process)
	default:
		process.Kill()
		return nil, fmt.Errorf("start Temporal: %w (its log is %s)", err, s.LogPath())
	}
}

// ExitError waits for the process to end and says why it did.
func (s *Server) ExitError(process *child.Process) error {
	cause := process.Wait()
	if cause == nil {
		cause = errors.New("exit status 0")
	}
	return fmt.Errorf("Temporal stopped (%w); %s ends with:\n%s", cause, s.LogPath(), lastLines(s.LogPath()))
}

// lock takes the lock that the process inherits, so it waits for one that is still dying.
func (s *Server) lock(ctx context.Context) (*os.File, error) {
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	lock, err := filelock.Wait(ctx, filepath.Join(s.config.Dir, "lock"))
	if err != nil {
		return nil, fmt.Errorf("wait for an earlier Temporal to end: %w", err)
	}
	return lock, nil
}

func (s *Server) launch(ctx context.Context) (*child.Process, error) {
	lock, err := s.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer lock.Close()

	// Temporal takes a schema that it was killed in the middle of for a complete one.
	if _, err := os.Stat(s.manifestPath()); errors.Is(err, fs.ErrNotExist) {
		for _, suffix := range []string{"", "-wal", "-shm", "-journal"} {
			if err := os.RemoveAll(filepath.Join(s.config.Dir, databaseFile+suffix)); err != nil {
				return nil, err
			}
		}
	}

	command := s.pinnedCommand
	if s.cli {
		command = s.cliCommand
	}
	cmd, err := command()
	if err != nil {
		return nil, err
	}
	_ = os.Rename(s.LogPath(), s.LogPath()+".1") // There is none the first time.
	log, err := os.Create(s.LogPath())
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = s.config.Dir, log, log, []*os.File{lock}
	// The user's settings for other Temporal servers must not apply to this one.
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(v string) bool { return strings.HasPrefix(v, "TEMPORAL_") })
	return child.Start(cmd)
}
