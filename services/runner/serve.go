package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/internal/direct"
	"github.com/lullwake/lullwake/internal/filelock"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/services/runner/internal/process"
	"github.com/lullwake/lullwake/services/runner/internal/sidecar"
)

const (
	// lockPatience is how long a predecessor has to finish stopping.
	lockPatience = 5 * time.Second
	// leastGrace is what processes have between SIGTERM and SIGKILL if the setup asks for no more.
	leastGrace = 500 * time.Millisecond
	// stopPatience bounds the wait for work that is stuck in the kernel.
	stopPatience = 5 * time.Second
	// privateFolder is the runner's own, beside the workspace.
	privateFolder               = "journal"
	workspaceFolder, tempFolder = "workspace", "tmp"
)

type config struct {
	root, socket, podUID string
	abandonAfter         time.Duration
	harness              string
	// workspace names a folder in the root, and mounted one in that which is also at mountedAt.
	workspace, mounted, mountedAt string
	// prefix is the arguments that lead to Main.
	prefix []string
}

func isName(name string) bool {
	return filepath.IsLocal(name) && name != "." && name == filepath.Base(name)
}

func (c *config) setMounted(value string) error {
	name, at, _ := strings.Cut(value, ":")
	if c.mounted, c.mountedAt = name, filepath.Clean(at); !isName(name) || !filepath.IsAbs(at) || c.mountedAt == "/" {
		return errors.New("it takes a folder's name, a colon and an absolute path")
	}
	return nil
}

// serve runs the daemon until it is signalled or abandoned.
func serve(c config) error {
	if !isName(c.workspace) || c.workspace == privateFolder || c.workspace == tempFolder {
		return fmt.Errorf("--workspace takes a folder's name, other than %s and %s, and not %q", privateFolder, tempFolder, c.workspace)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	defer stop()
	disinherit()
	ctx, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)

	root, lock, err := lockRoot(ctx, c.root)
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
	if r.listenForWorkers(os.Getenv(direct.PortVariable)); r.direct != nil {
		context.AfterFunc(ctx, func() { _ = r.direct.Close() })
		connections.Go(func() { r.acceptAll(r.direct, &connections) })
	}
	connections.Go(func() { r.acceptAll(listener, &connections) })

	<-ctx.Done()
	r.log.Info().AnErr("cause", context.Cause(ctx)).Msg("stopping")
	// The local provider reads from this how long to wait.
	_ = os.Chtimes(c.socket, time.Time{}, time.Now().Add(r.gracePeriod()))
	_ = listener.Close()
	defer r.clearTemp()
	return r.stop(&connections)
}

// sweep ends the commands that a killed runner has left on root.
func sweep(root string) error {
	root, lock, err := lockRoot(context.Background(), root)
	if err != nil {
		return err
	}
	defer lock.Close()
	return process.Sweep(root)
}

// lockRoot also makes the root's path absolute.
func lockRoot(ctx context.Context, path string) (root string, lock *os.File, err error) {
	if root, err = filepath.Abs(path); err != nil {
		return "", nil, err
	}
	dir := filepath.Join(root, privateFolder)
	if err := errors.Join(os.MkdirAll(root, 0o755), os.MkdirAll(dir, 0o700)); err != nil {
		return "", nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, lockPatience)
	defer cancel()
	if lock, err = filelock.Wait(ctx, filepath.Join(dir, "lock")); errors.Is(err, filelock.ErrHeld) {
		err = fmt.Errorf("another runner is using %s", root)
	}
	return root, lock, err
}

// awaitAbandonment returns once no worker has been attached for the given time, or the root is
// gone. Outside a container, nothing else would stop a runner whose provider has died.
func (r *runner) awaitAbandonment(after time.Duration, root string, lock *os.File) error {
	for pause := time.Second; await.Sleep(r.ctx, min(after, pause)); {
		if pause = time.Second; r.processes.Frozen() {
			pause = time.Minute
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
	return nil
}

func (r *runner) gracePeriod() time.Duration {
	return min(max(r.latestHello().Setup.GracePeriod, leastGrace), wire.MaxGracePeriod)
}

// stop kills every process, and lets each piece of work record that it was cut off.
func (r *runner) stop(connections *sync.WaitGroup) error {
	if err := r.processes.Close(r.gracePeriod()); err != nil {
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
