package local

import (
	"context"
	"fmt"
	"os"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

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
