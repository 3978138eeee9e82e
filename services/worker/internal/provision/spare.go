package provision

import (
	"context"
	"errors"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/hold"
	"github.com/lullwake/lullwake/internal/session/spares"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// Stocks is what a session needs to know of the worker's keeper of spares.
type Stocks struct {
	Interval time.Duration
	// Took has a stock refilled.
	Took func(spares.Key)
}

var errSpareMissed = errors.New("the spare was not marked")

// takeSpare returns the zero status if the session is to start without one. The mark is written
// beside the task's next steps, and the bind check waits for it.
func (s *Sandbox) takeSpare(ctx context.Context) (sandbox.Status, error) {
	h := s.hold
	key := spares.Key{Tenant: h.Address.Tenant, Profile: h.Profile}
	order := spares.OrderFor(h.Catalog, key, s.Stocks.Interval)
	assigner, assigns := s.Provider.(sandbox.Assigner)
	if !assigns || !order.Serves(h.Record) {
		return sandbox.Status{}, nil
	}
	var spare spares.Spare
	var taken bool
	if _, err := h.Store.EditStock(ctx, key, func(stock *spares.Stock) { spare, taken = stock.Take(time.Now().UTC(), order) }); err != nil || !taken {
		s.doWithout(ctx, hold.NoSpare, err)
		return sandbox.Status{}, nil
	}
	s.Stocks.Took(key)

	// The time runs from before the record is saved, so a worker that stalls after it makes no late call.
	call, cancel := context.WithTimeout(ctx, providerTimeout)
	status := h.TakeSpare(time.Now(), spare.Sandbox, spare.Pin)
	if err := h.Flush(ctx); err != nil {
		cancel()
		return sandbox.Status{}, err
	}
	spec, marked := sandbox.Spec{Ref: status.Ref, Settings: s.settings()}, make(chan error, 1)
	go func() {
		defer cancel()
		marked <- assigner.Assign(call, spec)
	}()
	s.marked = marked
	return status, nil
}

// awaitMark stands for the comparison with the template, which Assign has made.
func (s *Sandbox) awaitMark(ctx context.Context) error {
	if err := <-s.marked; err != nil {
		s.doWithout(ctx, hold.UnfitSpare, err)
		return errSpareMissed
	}
	s.hold.ReportSpare(hold.TookSpare)
	return nil
}

func (s *Sandbox) doWithout(ctx context.Context, outcome hold.SpareOutcome, cause error) {
	if s.hold.ReportSpare(outcome); cause != nil {
		zerolog.Ctx(ctx).Warn().AnErr("cause", cause).Msg("starting without a spare")
	}
}

// settleSpare finds out whether the spare that an earlier task took has the session's mark. One that
// has not is deleted first, or that task could yet mark it.
func (s *Sandbox) settleSpare(ctx context.Context) error {
	if s.hold.Spare == "" {
		return nil
	}
	if _, err := provided(s.Provider.Delete(ctx, s.ref().AsSpare())); err != nil {
		return err
	}
	status, err := provided(s.Provider.Get(ctx, s.ref()))
	if err != nil || status.Phase != sandbox.PhaseAbsent {
		return err
	}
	s.hold.DropSpare()
	return s.hold.Flush(ctx)
}
