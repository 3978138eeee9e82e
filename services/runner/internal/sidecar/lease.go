package sidecar

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/internal/identity"
	"github.com/lullwake/lullwake/internal/jsonfile"
	"github.com/lullwake/lullwake/internal/retry"
)

// holding is a live identity, and all that renewing it takes.
type holding struct {
	Broker  broker           `json:"broker"`
	Renewal identity.Renewal `json:"renewal"`
	RenewAt time.Time        `json:"renewAt"`
	Until   time.Time        `json:"until"`
}

// extend counts from when the broker was asked, so it never renews later than it should.
func (h *holding) extend(asked time.Time, lease identity.Lease) {
	h.RenewAt, h.Until = asked.Add(lease.Duration()*4/5), time.Now().Add(lease.Duration())
}

// keep renews the lease until ctx ends, the broker refuses, or the lease runs out.
func (h *holding) keep(ctx context.Context, file string) error {
	for await.Sleep(ctx, time.Until(h.RenewAt)) {
		if err := h.renew(ctx); err != nil {
			return err
		}
		h.save(ctx, file)
	}
	return ctx.Err()
}

func (h *holding) renew(ctx context.Context) error {
	for pauses := retry.Doubling(firstRetry, maxRetry); ; {
		asked := time.Now()
		lease, err := h.Broker.post(ctx, identity.RenewPath, h.Renewal)
		if err == nil {
			h.extend(asked, lease)
			return nil
		}
		if refusal, ok := errors.AsType[*identity.Refusal](err); ok && !refusal.Passing() || ctx.Err() != nil {
			return err
		}
		left := time.Until(h.Until)
		if left <= 0 {
			return fmt.Errorf("the lease ran out: %w", err)
		}
		delay := pauses.NextBackOff()
		if delay == firstRetry {
			zerolog.Ctx(ctx).Warn().Err(err).Msg("cannot renew; trying again")
		}
		await.Sleep(ctx, min(delay, max(left/2, firstRetry)))
	}
}

// save only logs a failure: the file matters after a restart alone.
func (h *holding) save(ctx context.Context, file string) {
	if err := jsonfile.Write(file, h); err != nil {
		zerolog.Ctx(ctx).Warn().Err(err).Msg("cannot keep the capability token, so a restart would lose the identity")
	}
}

func loadHolding(file string) (h holding, err error) {
	err = jsonfile.Read(file, &h)
	return h, err
}
