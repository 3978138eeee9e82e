package runner

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/lullwake/lullwake/internal/snapshot/volume"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/services/runner/internal/cores"
)

// A capture or a restore is done during a call, which brings the store. As work it waits for one, and
// for another if that is cut.

// transfers is the runner's part in them. Its fields are guarded by the runner's lock.
type transfers struct {
	volume volume.Volume
	// transferring is full during one, and transferred is closed and replaced at its end.
	transferring, transferred chan struct{}
	// waiting has the work that takes calls, by its keys.
	waiting map[string]*waiter
	// unfilled says that nothing may run until a restore has succeeded.
	unfilled bool
}

func newTransfers(v volume.Volume) transfers {
	return transfers{volume: v, transferring: make(chan struct{}, 1), transferred: make(chan struct{}), waiting: map[string]*waiter{}}
}

var (
	errTransferring = errors.New("a snapshot is being taken or restored")
	errUnfilled     = errors.New("the workspace has yet to be restored")
)

// waiter is work that waits for a call.
type waiter struct {
	// calls are run with the work's context.
	calls chan func(context.Context) error
	ended chan struct{}
}

func conveys(w wire.Work) bool { return w.Capture != nil || w.Restore != nil }

// inert reports whether w starts no process and changes no file by itself.
func inert(w wire.Work) bool { return conveys(w) || w.Steer != nil && w.Steer.Op == wire.SteerList }

// awaitCalls takes work to its outcome.
func (r *runner) awaitCalls(ctx context.Context, key string, started func()) wire.Outcome {
	r.mu.Lock()
	w := r.waiting[key]
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.waiting, key)
		close(w.ended)
	}()
	for started(); ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case call := <-w.calls:
			err := call(ctx)
			if failure, ok := errors.AsType[*wire.Failure](err); ok {
				return failed(failure)
			} else if err == nil {
				return wire.Outcome{Outcome: wire.OK}
			}
		}
	}
	return interrupted(ctx)
}

// convey runs do for a call, as part of key's work unless that is empty.
func (a *attachment) convey(call context.Context, key, what string, do func(context.Context) error) error {
	if key == "" {
		return a.transfer(call, a.ctx, what, do)
	}
	notRunning := wire.Failf(wire.ReasonNotRunning, "cannot %s: the work has ended", what)
	a.mu.Lock()
	w := a.waiting[key]
	a.mu.Unlock()
	if w == nil {
		return notRunning
	}
	result := make(chan error, 1)
	select {
	case <-call.Done():
		return context.Cause(call)
	case <-w.ended:
		return notRunning
	case w.calls <- func(work context.Context) error {
		err := a.transfer(call, work, what, do)
		if _, isFailure := errors.AsType[*wire.Failure](err); err != nil && !isFailure && work.Err() != nil {
			result <- notRunning
		} else {
			result <- err
		}
		return err
	}:
		return <-result
	}
}

// transfer runs a capture or a restore, and no two at once. Its error is a [*wire.Failure] unless one
// of the contexts has ended or the attachment is superseded.
func (a *attachment) transfer(call, work context.Context, what string, do func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(call)
	defer cancel(nil)
	defer context.AfterFunc(work, func() { cancel(context.Cause(work)) })()
	select {
	case a.transferring <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	defer func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		<-a.transferring
		close(a.transferred)
		a.transferred = make(chan struct{})
	}()
	// Work that has begun by now has its excuse, and no more begins.
	if err := a.whileCurrent(func() error { return nil }); err != nil {
		return err
	}
	defer cores.UseAll()()
	// Not at once, since a command may be waiting.
	defer func() { time.AfterFunc(time.Second, releaseMemory) }()
	a.mendWorkspace()
	err := do(ctx)
	switch cause := cmp.Or(context.Cause(call), context.Cause(work)); {
	case err == nil, errors.Is(err, wire.ErrFenced):
		return err
	case cause != nil && !errors.Is(err, volume.ErrPartial):
		return cause
	default:
		return explainTransfer(err, what)
	}
}
