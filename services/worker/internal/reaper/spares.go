package reaper

import (
	"context"
	"fmt"
	"slices"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

// clearSpares deletes those that no stock names, as after a restore of NATS. A stock names each
// before it is created, and is read after it was listed. Unlike a session's sandbox, a spare holds
// no files, and a deletion cannot hit one that a session has marked.
func (p *pass) clearSpares(ctx context.Context) error {
	if len(p.spares) == 0 {
		return nil
	}
	keys, err := p.Store.Stocks(ctx)
	if err != nil {
		return err
	}
	for _, key := range keys {
		stock, err := p.Store.Stock(ctx, key)
		if err != nil {
			return err
		}
		p.spares = slices.DeleteFunc(p.spares, stock.Names)
	}
	for _, ref := range p.spares {
		what := fmt.Sprintf("spare %.40q of tenant %.128q in %s", ref.Spare, ref.Tenant, ref.Namespace)
		p.check(ctx, what, p.clearSpare(ctx, what, ref))
	}
	return nil
}

func (p *pass) clearSpare(ctx context.Context, what string, ref sandbox.Ref) error {
	ctx, cancel := context.WithTimeout(ctx, judgeTimeout)
	defer cancel()
	status, err := p.Provider.Get(ctx, ref)
	if err != nil || status.Phase == sandbox.PhaseAbsent {
		return err
	}
	return p.do(Finding{Delete, what, "no stock names it"}, func() error {
		_, err := p.Provider.Delete(ctx, ref)
		return err
	})
}
