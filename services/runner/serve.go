package runner

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/services/runner/internal/daemon"
	"github.com/lullwake/lullwake/services/runner/internal/files"
	"github.com/lullwake/lullwake/services/runner/internal/journal"
	"github.com/lullwake/lullwake/services/runner/internal/process"
	"github.com/lullwake/lullwake/services/runner/internal/sink"
	"github.com/lullwake/lullwake/services/runner/internal/tunnel"
)

const (
	// lockPatience is how long a predecessor has to finish stopping.
	lockPatience = 5 * time.Second
	// stopGrace is how long processes have between SIGTERM and SIGKILL when the runner stops.
	stopGrace = 500 * time.Millisecond
	// stopPatience bounds the wait for work that is stuck in the kernel.
	stopPatience   = 5 * time.Second
	magicPatience  = 10 * time.Second
	maxConnections = 16
	// privateFolder is the runner's own, beside the workspace.
	privateFolder = "journal"
)

type config struct {
	root, socket, podUID string
	abandonAfter         time.Duration
	harness              string
	// prefix is the arguments that lead to Main.
	prefix []string
}

// serve runs the daemon until it is signalled or abandoned.
func serve(c config) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	defer stop()
	// Whoever read the log may be gone. Ignoring the signal instead would pass on to commands.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)

	root, err := filepath.Abs(c.root)
	if err != nil {
		return err
	}
	lock, err := lockRoot(ctx, root)
	if err != nil {
		return err
	}
	defer lock.Close()
	r, err := newRunner(ctx, root, c)
	if err != nil {
		return err
	}
	listener, err := listen(c.socket)
	if err != nil {
		return errors.Join(err, r.journal.Close())
	}
	defer r.sink.Close()
	// The socket goes last, so one that outlives its runner shows that there may be work to sweep.
	listener.SetUnlinkOnClose(false)
	defer os.Remove(c.socket)
	if c.abandonAfter > 0 {
		go func() { abandon(r.awaitAbandonment(c.abandonAfter, root, lock)) }()
	}
	r.log.Info().Str("root", root).Str("journal", r.journal.ID()).Msg("serving")
	r.startTemplateHarness()
	var connections sync.WaitGroup
	connections.Go(func() { r.acceptAll(listener, &connections) })

	<-ctx.Done()
	r.log.Info().AnErr("cause", context.Cause(ctx)).Msg("stopping")
	_ = listener.Close()
	return r.stop(&connections)
}

// sweep ends the commands that a killed runner has left on root.
func sweep(root string) error {
	root, err := filepath.Abs(root)
	if err != nil {
		return err
	}
	lock, err := lockRoot(context.Background(), root)
	if err != nil {
		return err
	}
	defer lock.Close()
	return process.Sweep(root)
}

func newRunner(ctx context.Context, root string, c config) (*runner, error) {
	workspace, private := filepath.Join(root, "workspace"), filepath.Join(root, privateFolder)
	r := &runner{
		ctx:     ctx,
		log:     zerolog.New(os.Stderr).With().Timestamp().Str("service", "runner").Logger(),
		podUID:  c.podUID,
		private: private,
		// Only a runner outside a container has to look out for being abandoned.
		sharedHost: c.abandonAfter > 0,
		turns:      map[string]*turn{},
		agents:     agents{templateHarness: c.harness, daemons: map[string]*daemon.Daemon{}},
		workspace:  workspace,
		running:    map[string]context.CancelCauseFunc{},
		downloads:  map[string]*files.Download{},
		lastSeen:   time.Now(),
	}
	if err := process.Sweep(root); err != nil {
		r.log.Warn().Err(err).Msg("an earlier runner's processes are still there")
	}
	// If a command has put something else there, only another command can mend that.
	_ = os.Mkdir(workspace, 0o755)
	var err error
	if r.files, err = files.New(workspace, private); err != nil {
		return nil, err
	}
	if r.journal, err = journal.Open(filepath.Join(private, "log"), isEmpty(workspace)); err != nil {
		return nil, err
	}
	if err := linkSelf(private, c.prefix); err != nil {
		r.log.Warn().Err(err).Msg("commands will not find " + binaryName)
	}
	if r.sink, err = sink.Listen(ctx, r); err != nil {
		return nil, errors.Join(err, r.journal.Close())
	}
	r.processes, r.tunnels = process.NewSupervisor(root), tunnel.NewServer(ctx, r)
	return r, nil
}

func isEmpty(dir string) bool {
	f, err := os.Open(dir)
	if err != nil {
		return false
	}
	defer f.Close()
	_, err = f.Readdirnames(1)
	return errors.Is(err, io.EOF)
}

func lockRoot(ctx context.Context, root string) (*os.File, error) {
	dir := filepath.Join(root, privateFolder)
	if err := errors.Join(os.MkdirAll(root, 0o755), os.MkdirAll(dir, 0o700)); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(lockPatience); ; time.Sleep(10 * time.Millisecond) {
		switch err = syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); {
		case err == nil:
			return f, nil
		case !errors.Is(err, syscall.EWOULDBLOCK):
			return nil, errors.Join(fmt.Errorf("lock %s: %w", f.Name(), err), f.Close())
		case time.Now().After(deadline) || ctx.Err() != nil:
			return nil, errors.Join(fmt.Errorf("another runner is using %s", root), f.Close())
		}
	}
}

// listen replaces a socket that an earlier runner left behind.
func listen(path string) (*net.UnixListener, error) {
	if limit := len(syscall.RawSockaddrUnix{}.Path) - 1; len(path) > limit {
		return nil, fmt.Errorf("the socket's path %q is longer than %d bytes: give a relative one", path, limit)
	}
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		if err := os.Remove(path); err != nil {
			return nil, err
		}
	}
	// No other goroutine makes files yet.
	defer syscall.Umask(syscall.Umask(0o177))
	return net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: path})
}

func (r *runner) acceptAll(listener net.Listener, connections *sync.WaitGroup) {
	open := make(chan struct{}, maxConnections)
	for r.ctx.Err() == nil {
		open <- struct{}{}
		conn, err := listener.Accept()
		if err != nil {
			<-open
			if r.ctx.Err() == nil {
				r.log.Warn().Err(err).Msg("cannot accept a connection")
				time.Sleep(100 * time.Millisecond)
			}
			continue
		}
		connections.Go(func() {
			start, err := r.readMagic(conn)
			if string(start) == tunnel.Magic {
				<-open // The tunnel server has a limit of its own.
				r.log.Debug().AnErr("cause", r.tunnels.Serve(conn)).Msg("a connection for tunnels ended")
				return
			}
			if err == nil {
				r.serveConnection(replayed{io.MultiReader(bytes.NewReader(start), conn), conn})
			}
			_ = conn.Close()
			<-open
		})
	}
}

// readMagic returns the first bytes of a connection, which say what it is for.
func (r *runner) readMagic(conn net.Conn) ([]byte, error) {
	ctx, cancel := context.WithTimeout(r.ctx, magicPatience)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	start := make([]byte, len(tunnel.Magic))
	_, err := io.ReadFull(conn, start)
	return start, err
}

// replayed is a connection whose first bytes are read again.
type replayed struct {
	io.Reader
	io.WriteCloser
}

func (r *runner) serveConnection(conn io.ReadWriteCloser) {
	var a *attachment
	err := wire.Serve(r.ctx, conn, func(h wire.Hello) (_ wire.Attachment, w wire.Welcome, err error) {
		a, w, err = r.attach(h)
		return a, w, err
	})
	if a == nil {
		r.log.Debug().Err(err).Msg("turned a connection away")
		return
	}
	r.detach(a)
	r.log.Info().Uint64("fence", a.fence).AnErr("cause", err).Msg("detached")
}

// awaitAbandonment returns once no worker has been attached for the given time, or the root is
// gone. Outside a container, nothing else would stop a runner whose provider has died.
func (r *runner) awaitAbandonment(after time.Duration, root string, lock *os.File) error {
	ticker := time.NewTicker(min(after, time.Second))
	defer ticker.Stop()
	for {
		select {
		case <-r.ctx.Done():
			return nil
		case <-ticker.C:
		}
		held, _ := lock.Stat()
		named, err := os.Stat(lock.Name())
		if errors.Is(err, fs.ErrNotExist) || err == nil && held != nil && !os.SameFile(held, named) {
			return fmt.Errorf("%s has been deleted", root)
		}
		if r.unattachedFor() >= after {
			return fmt.Errorf("no worker has attached for %s", after)
		}
	}
}

// stop kills every process, and lets each piece of work record that it was cut off.
func (r *runner) stop(connections *sync.WaitGroup) error {
	if err := r.processes.Close(stopGrace); err != nil {
		r.log.Warn().Err(err).Msg("some processes are still there")
	}
	done := make(chan struct{})
	go func() {
		connections.Wait()
		r.work.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(stopPatience):
		r.log.Warn().Msg("some work is stuck; the next runner will report it lost")
	}
	return r.journal.Close()
}
