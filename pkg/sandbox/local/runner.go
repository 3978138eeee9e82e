package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/google/uuid"
	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// gate holds a new process back until its id is on disk. If the provider dies first, the pipe
// closes and the process ends, so there is never a runner that no one knows of.
const gate = `read -r _ && umask 022 && exec "$@" </dev/null`

// runnerEnv holds nothing of the host's, since commands inherit it. The runner's own temporary
// folder would be too deep for a socket's address.
var runnerEnv = []string{"PATH=" + searchPath, "LANG=" + locale, "TMPDIR=/tmp"}

// ensureRunner starts a runner unless one lives, and saves s.
func (p *Provider) ensureRunner(ctx context.Context, f folder, s *state) error {
	// A runner that does not listen is starting or stopping. One that is stopping has broken its
	// stream, which is just when Resume is called, and nothing would replace it later.
	var alive bool
	began := time.Now()
	err := poll(ctx, func() (done bool, err error) {
		alive, err = s.Runner.alive()
		return !alive || f.listening(ctx) || f.overdue(began), err
	})
	if err != nil {
		return err
	}
	if alive {
		return f.save(s)
	}
	if err := p.sweep(ctx, f); err != nil {
		return err
	}
	if err := p.startRunner(f, s); err != nil {
		return fmt.Errorf("start the runner: %w", err)
	}
	return nil
}

// stopRunner ends the runner and its commands.
func (p *Provider) stopRunner(ctx context.Context, f folder, s *state) error {
	if err := s.Runner.stop(ctx, f.overdue); err != nil {
		return err
	}
	return p.sweep(ctx, f)
}

// overdue reports whether a runner has had its time to stop. As it begins to, it dates its socket
// to the end of the grace period that it gives its processes.
func (f folder) overdue(since time.Time) bool {
	if info, err := os.Lstat(f.path(socketFile)); err == nil && info.ModTime().After(since) && time.Until(info.ModTime()) <= wire.MaxGracePeriod {
		since = info.ModTime()
	}
	return time.Since(since) > stopGrace
}

// sweep ends the commands of a runner that is gone, if it was killed before it could do so itself.
// Such a runner leaves its socket behind.
func (p *Provider) sweep(ctx context.Context, f folder) error {
	if !f.hasSocket() {
		return nil
	}
	args := slices.Concat(p.runner[1:], []string{"sweep", "--root", f.path(rootFolder)})
	cmd := exec.CommandContext(ctx, p.runner[0], args...)
	cmd.Env = runnerEnv
	if said, err := cmd.CombinedOutput(); ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		// A process that cannot be killed must not keep its sandbox from sleeping or closing.
		zerolog.Ctx(ctx).Warn().Err(err).Str("sandbox", f.name()).Bytes("output", said).Msg("a killed runner's commands may still be running")
	}
	if err := os.Remove(f.path(socketFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (p *Provider) startRunner(f folder, s *state) error {
	if err := os.MkdirAll(f.path(rootFolder), 0o700); err != nil {
		return err
	}
	if s.PodUID != "" {
		// A runner that cannot start is replaced at each look, and its reason must outlive its log.
		s.Ended = f.whyNoRunner()
	}
	log, err := os.OpenFile(f.path(logFile), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()

	if s.Build, err = p.build(); err != nil {
		return err
	}
	// The new generation makes every report about the previous runner stale.
	s.Generation++
	s.PodUID = uuid.NewString()
	cmd := exec.Command("/bin/sh", slices.Concat([]string{"-c", gate, "lullwake"}, p.runner, []string{
		"serve",
		"--root", f.path(rootFolder),
		"--socket", socketFile, // Relative, because a socket's address holds only about 100 bytes.
		"--pod-uid", s.PodUID,
		"--abandon-after", "10m",
	})...)
	cmd.Dir = string(f)
	cmd.Env = slices.Concat(runnerEnv, s.Env)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	release, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	defer func() {
		_ = release.Close()
		go func() { _ = cmd.Wait() }() // Reaps it; a dead runner's log says more than its exit code.
	}()

	if s.Runner, err = identify(cmd.Process.Pid); err != nil {
		return err
	}
	if err := f.save(s); err != nil {
		return err
	}
	_, err = io.WriteString(release, "\n")
	return err
}

var _ sandbox.Upgrader = (*Provider)(nil)

// CanUpgrade implements [sandbox.Upgrader]. A resume starts whatever Config.Runner names by then.
func (p *Provider) CanUpgrade(_ context.Context, ref sandbox.Ref) (bool, error) {
	s, err := p.folder(ref).load()
	if s == nil || s.deleting {
		return false, err
	}
	build, err := p.build()
	return err == nil && build != s.Build, err
}

// build tells the runner's program from one that it has replaced.
func (p *Provider) build() (string, error) {
	info, err := os.Stat(p.runner[0])
	if err != nil {
		return "", err
	}
	return fmt.Sprint(info.Size(), info.ModTime().UnixNano()), nil
}
