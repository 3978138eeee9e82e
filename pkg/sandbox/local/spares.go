package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

var _ sandbox.Assigner = (*Provider)(nil)

// Assign implements [sandbox.Assigner]. The folder keeps its name, as its runner is using it.
func (p *Provider) Assign(ctx context.Context, spec sandbox.Spec) error {
	spare, assigned := spec.AsSpare(), false
	_, err := p.change(ctx, spare, func(f folder, s *state) error {
		status, err := f.observe(spare)
		if err != nil || status.Phase != sandbox.PhaseReady {
			return err
		}
		if other, err := p.madeFor(spec.Ref); other != nil || err != nil {
			return err
		}
		// The link comes first, so that no sandbox is ever without one.
		if err := p.unlinkUnused(spec.Ref); err != nil {
			return err
		}
		if err := os.Symlink(f.name(), p.link(spec.Ref)); err != nil {
			return err
		}
		s.Ref, s.Created, assigned = spec.Ref, time.Now().UTC(), true
		return f.save(s)
	})
	switch {
	case err != nil:
		return err
	case !assigned:
		return fmt.Errorf("%w: it is not a ready spare, or the session has a sandbox", sandbox.ErrNoSpare)
	}
	return p.changes.add(ctx, spec.Ref)
}

// link is the path of the link from a session's name to the spare that was assigned to it.
func (p *Provider) link(ref sandbox.Ref) string {
	return string(p.folder(ref.WithSpare(""))) + ".spare"
}

// unlinkUnused removes that link unless the session has a sandbox.
func (p *Provider) unlinkUnused(ref sandbox.Ref) error {
	if found, err := p.madeFor(ref); found != nil || err != nil {
		return err
	}
	if err := os.Remove(p.link(ref)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// madeFor returns the Ref of the sandbox that has been made for an incarnation of a session, under
// whatever name, or nil.
func (p *Provider) madeFor(ref sandbox.Ref) (*sandbox.Ref, error) {
	for _, f := range []folder{p.folder(ref.WithSpare("")), folder(p.link(ref))} {
		s, err := f.load()
		if err != nil {
			return nil, err
		}
		if s != nil && s.isOf(ref) {
			return new(ref.WithSpare(s.Ref.Spare)), nil
		}
	}
	return nil, nil
}

// isOf tells a spare from the session's sandbox that it has become, which has the same folder.
func (s *state) isOf(ref sandbox.Ref) bool {
	return s.Ref.Session == ref.Session && s.Ref.Incarnation == ref.Incarnation
}
