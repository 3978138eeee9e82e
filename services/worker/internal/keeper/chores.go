package keeper

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lullwake/lullwake/internal/reach"
	"github.com/lullwake/lullwake/internal/retry"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/spares"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

const (
	// choreTimeout is what a chore has besides its wait for a pod.
	choreTimeout = 15 * time.Second
	// A pod that is on its way is read at pauses that grow from the first to the last.
	firstRead, lastRead = 100 * time.Millisecond, time.Second
)

var errOutdated = errors.New("it was built from an earlier version of the template")

// do does one of the chores that [spares.Stock.Plan] describes.
func (k *Keeper) do(ctx context.Context, order spares.Order, chore spares.Spare) (found spares.Finding) {
	if chore.Stage == spares.Ready {
		k.checking.Lock()
		defer k.checking.Unlock()
	}
	// It leaves half of the time that it has for the spare to the checks and the report.
	patience := order.Interval / 2
	ctx, cancel := context.WithTimeout(ctx, patience+choreTimeout)
	defer cancel()

	var err error
	switch ref := chore.Sandbox.Ref; chore.Stage {
	case spares.Making:
		found.Sandbox, err = k.create(ctx, chore.Spec(order), time.Now().Add(patience))
	case spares.Ready:
		found.Sandbox, err = k.Provider.Get(ctx, ref)
	default:
		found.Sandbox, err = k.Provider.Delete(ctx, ref)
	}
	// What an old template built may never become ready.
	if phase := found.Sandbox.Phase; phase == sandbox.PhaseReady || phase == sandbox.PhasePending {
		err = k.compare(ctx, chore.Sandbox.Ref)
	}
	if err == nil && chore.Stage == spares.Making && found.Sandbox.Phase == sandbox.PhaseReady {
		found.Pin, err = k.greet(ctx, found.Sandbox, order.Profile.Container)
	}

	if errors.Is(err, sandbox.ErrRefused) || errors.Is(err, errOutdated) {
		found.Unfit = err.Error()
	} else if err != nil {
		found.Failure = err.Error()
	}
	return found
}

// create reads the spare until it has started or failed to, or the time is up.
func (k *Keeper) create(ctx context.Context, spec sandbox.Spec, until time.Time) (status sandbox.Status, err error) {
	for try := range retry.Tries(ctx, retry.Doubling(firstRead, lastRead)) {
		if try == 0 {
			status, err = k.Provider.Create(ctx, spec)
		} else {
			status, err = k.Provider.Get(ctx, spec.Ref)
		}
		if status.Phase != sandbox.PhasePending || time.Now().After(until) {
			break
		}
	}
	return status, err
}

func (k *Keeper) compare(ctx context.Context, ref sandbox.Ref) error {
	outdated, err := k.Provider.Outdated(ctx, ref)
	if outdated {
		return errOutdated
	}
	return err
}

// greet exchanges keys with the runner, or where it is not reached directly, only sees that it answers.
func (k *Keeper) greet(ctx context.Context, status sandbox.Status, container string) (record.Pin, error) {
	endpoint := sandbox.Endpoint{Ref: status.Ref, Name: status.Name, Container: container}
	pin, err := k.Runners.Pair(ctx, reach.Target{Endpoint: endpoint, PodUID: status.PodUID, Address: status.Address})
	if err != nil || pin != (record.Pin{}) {
		return pin, err
	}
	conn, err := k.Provider.Dial(ctx, endpoint)
	if err != nil {
		return pin, fmt.Errorf("reach the runner: %w", err)
	}
	return pin, wire.Probe(ctx, conn)
}
