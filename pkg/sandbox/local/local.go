// Package local runs each sandbox as a folder and a runner process on this machine.
//
// It is no security boundary: commands run as the current user and reach all that the user can.
//
// Several processes may use one folder at once, and runners outlive the process that started
// them. The folder holds:
//
//	changes                      the Refs of sandboxes that changed, which Watch follows
//	sandboxes/NAME/state.json    what is wanted, and which process is the runner
//	sandboxes/NAME/runner.log    what the latest runner printed
//	sandboxes/NAME/runner.sock
//	sandboxes/NAME/root/         the runner's workspace and journal
//	sandboxes/NAME.spare         a link to the folder of a sandbox that began as a spare
package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/pkg/sandbox"
	"github.com/lullwake/lullwake/pkg/sandbox/internal/naming"
)

// Config configures a [Provider].
type Config struct {
	// Dir holds the sandboxes. It is made if it is missing.
	Dir string
	// Runner is the command that reaches the runner's main function, without its subcommand.
	Runner []string
}

// Provider is a [sandbox.Provider] that needs no cluster.
type Provider struct {
	sandboxes string
	changes   changeLog
	runner    []string
}

var _ sandbox.Provider = (*Provider)(nil)

// New returns a provider for the sandboxes in config.Dir.
func New(config Config) (*Provider, error) {
	if config.Dir == "" || len(config.Runner) == 0 {
		return nil, errors.New("the local provider needs a folder and a runner command")
	}
	// A runner starts in its sandbox's folder, where relative paths would mean something else.
	program, err := exec.LookPath(config.Runner[0])
	if err == nil {
		program, err = filepath.Abs(program)
	}
	if err != nil {
		return nil, fmt.Errorf("find the runner: %w", err)
	}
	dir, err := filepath.Abs(config.Dir)
	if err != nil {
		return nil, fmt.Errorf("find the sandboxes' folder: %w", err)
	}
	sandboxes := filepath.Join(dir, "sandboxes")
	if err := os.MkdirAll(sandboxes, 0o700); err != nil {
		return nil, fmt.Errorf("make the sandboxes' folder: %w", err)
	}
	return &Provider{
		sandboxes: sandboxes,
		changes:   changeLog{path: filepath.Join(dir, "changes"), guard: sandboxes, limit: 16 << 20},
		runner:    slices.Concat([]string{program}, config.Runner[1:]),
	}, nil
}

// Create implements [sandbox.Provider]. It also replaces a runner that has died.
// There are no containers, so the runner gets every variable.
func (p *Provider) Create(ctx context.Context, spec sandbox.Spec) (sandbox.Status, error) {
	if len(spec.Volumes) > 0 {
		return sandbox.Status{}, fmt.Errorf("%w: volumes need Kubernetes, and this Lullwake runs sandboxes as local folders", sandbox.ErrRefused)
	}
	if found, err := p.madeFor(spec.Ref); err != nil {
		return sandbox.Status{}, fmt.Errorf("sandbox %s: %w", p.folder(spec.Ref).name(), err)
	} else if found != nil && spec.Spare == "" {
		spec.Ref = *found
	}
	if err := os.MkdirAll(string(p.folder(spec.Ref)), 0o700); err != nil {
		return sandbox.Status{}, fmt.Errorf("make the sandbox's folder: %w", err)
	}
	status, err := p.change(ctx, spec.Ref, func(f folder, s *state) error {
		if s == nil {
			s = &state{Ref: spec.Ref, UID: uuid.NewString(), Created: time.Now().UTC()}
			for _, variable := range spec.Env {
				s.Env = append(s.Env, variable.Name+"="+variable.Value)
			}
		}
		if s.deleting || s.Suspended {
			return nil
		}
		return p.ensureRunner(ctx, f, s)
	})
	if status.Phase == sandbox.PhaseAbsent && spec.Spare != "" {
		return sandbox.Status{}, fmt.Errorf("%w: sandbox %s belongs to someone else", sandbox.ErrRefused, p.folder(spec.Ref).name())
	}
	return status, err
}

// Update implements [sandbox.Provider]. A folder has no labels and no expiry.
func (p *Provider) Update(context.Context, sandbox.Ref, sandbox.Settings) error { return nil }

// Outdated implements [sandbox.Provider]. There are no pools.
func (p *Provider) Outdated(context.Context, sandbox.Ref) (bool, error) { return false, nil }

// Suspend implements [sandbox.Provider]. It waits for the runner to end.
func (p *Provider) Suspend(ctx context.Context, ref sandbox.Ref, fence uint64) (sandbox.Status, error) {
	return p.fenced(ctx, ref, fence, func(f folder, s *state) error {
		if !s.Suspended {
			s.Suspended = true
			s.Generation++
		}
		if err := f.save(s); err != nil {
			return err
		}
		if err := p.changes.add(ctx, ref); err != nil {
			return err
		}
		return p.stopRunner(ctx, f, s)
	})
}

// Resume implements [sandbox.Provider]. It also replaces a runner that has died.
func (p *Provider) Resume(ctx context.Context, ref sandbox.Ref, fence uint64) (sandbox.Status, error) {
	return p.fenced(ctx, ref, fence, func(f folder, s *state) error {
		if s.Suspended {
			// A Suspend that was cut short may have left its runner on the way out.
			if err := p.stopRunner(ctx, f, s); err != nil {
				return err
			}
			s.Suspended = false
		}
		return p.ensureRunner(ctx, f, s)
	})
}

// Delete implements [sandbox.Provider]. It returns once everything is gone.
func (p *Provider) Delete(ctx context.Context, ref sandbox.Ref) (sandbox.Status, error) {
	status, err := p.change(ctx, ref, func(f folder, s *state) error {
		if s != nil && !s.deleting {
			// A rename works on a full disk.
			if err := os.Rename(f.path(stateFile), f.path(deletingFile)); err != nil {
				return err
			}
		}
		if s != nil {
			if err := p.stopRunner(ctx, f, s); err != nil {
				return err
			}
		}
		return f.remove(context.WithoutCancel(ctx))
	})
	if err != nil {
		return status, err
	}
	return status, p.unlinkUnused(ref)
}

// Get implements [sandbox.Provider].
func (p *Provider) Get(_ context.Context, ref sandbox.Ref) (sandbox.Status, error) {
	return p.folder(ref).observe(ref)
}

// List implements [sandbox.Provider].
func (p *Provider) List(_ context.Context, namespace string) ([]sandbox.Ref, error) {
	folders, err := p.folders()
	if err != nil {
		return nil, err
	}
	var refs []sandbox.Ref
	for _, f := range folders {
		s, err := f.load()
		if err != nil {
			return nil, fmt.Errorf("read sandbox %s: %w", f.name(), err)
		}
		if s != nil && s.Ref.Namespace == namespace && p.folder(s.Ref) == f {
			refs = append(refs, s.Ref)
		}
	}
	return refs, nil
}

// StopRunners ends every runner and keeps the workspaces. A sandbox that was running is then
// pending until the next Resume.
func (p *Provider) StopRunners(ctx context.Context) error {
	folders, err := p.folders()
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(64)
	for _, f := range folders {
		group.Go(func() error {
			return f.locked(ctx, func(s *state) error {
				if s == nil {
					return nil
				}
				return p.stopRunner(ctx, f, s)
			})
		})
	}
	return group.Wait()
}

// fenced applies a change to a sandbox that exists, unless a later attempt has been there.
func (p *Provider) fenced(ctx context.Context, ref sandbox.Ref, fence uint64, apply func(folder, *state) error) (sandbox.Status, error) {
	return p.change(ctx, ref, func(f folder, s *state) error {
		if s == nil || s.deleting {
			return nil
		}
		if fence < s.Fence {
			return fmt.Errorf("fence %d is below %d: %w", fence, s.Fence, sandbox.ErrStale)
		}
		s.Fence = fence
		return apply(f, s)
	})
}

// change calls apply under the sandbox's lock, if it has a folder that is no other's, and then tells the watchers.
// It tells them even if nothing changed, since an earlier attempt may have died before it could.
func (p *Provider) change(ctx context.Context, ref sandbox.Ref, apply func(folder, *state) error) (sandbox.Status, error) {
	f := p.folder(ref)
	err := f.locked(ctx, func(s *state) error {
		if s != nil && !s.isOf(ref) {
			return nil
		}
		return apply(f, s)
	})
	if err := errors.Join(err, p.changes.add(context.WithoutCancel(ctx), ref)); err != nil {
		return sandbox.Status{}, fmt.Errorf("sandbox %s: %w", f.name(), err)
	}
	return p.Get(ctx, ref)
}

func (p *Provider) folder(ref sandbox.Ref) folder {
	return folder(filepath.Join(p.sandboxes, naming.Name("", ref)))
}

func (p *Provider) folders() ([]folder, error) {
	entries, err := os.ReadDir(p.sandboxes)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("list the sandboxes: %w", err)
	}
	var folders []folder
	for _, entry := range entries {
		if entry.IsDir() {
			folders = append(folders, folder(filepath.Join(p.sandboxes, entry.Name())))
		}
	}
	return folders, nil
}
