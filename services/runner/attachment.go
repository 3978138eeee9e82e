package runner

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"time"

	"github.com/lullwake/lullwake/internal/policy"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/runner/internal/files"
	"github.com/lullwake/lullwake/services/runner/internal/journal"
	"github.com/lullwake/lullwake/services/runner/internal/process"
)

// backlogPatience is how long new work waits for earlier outcomes to be acknowledged, or for a transfer to end.
const backlogPatience = 30 * time.Second

// attachment implements [wire.Attachment]. Its fields are guarded by the runner's lock.
type attachment struct {
	*runner
	fence      uint64
	setup      wire.Setup
	superseded chan struct{}
	quiesced   bool
	uploads    map[string]*files.Upload
	// item is Next's alone.
	item []byte
}

var processID = rand.Text()

func (r *runner) attach(h wire.Hello) (*attachment, wire.Welcome, error) {
	if r.podUID != "" && h.PodUID != r.podUID {
		return nil, wire.Welcome{}, fmt.Errorf("%w: this is pod %s", wire.ErrWrongPod, r.podUID)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	welcome, err := r.journal.Bind(h)
	if err != nil {
		return nil, wire.Welcome{}, err
	}
	if r.current != nil {
		close(r.current.superseded)
	}
	r.current = &attachment{runner: r, fence: h.Fence, setup: h.Setup, superseded: make(chan struct{}), uploads: map[string]*files.Upload{}}
	r.hello = h
	r.secrets.Add(h.Setup.Secrets)
	if r.unfilled = h.Restoring && !welcome.Used; r.unfilled {
		r.processes.Bar()
	} else if !h.Parting && (!h.KeepFrozen || !r.processes.Frozen()) {
		r.processes.Thaw()
		r.apply(h.Setup)
	}
	welcome.Process = processID
	welcome.Overridden = overridden(h.Setup.Egress)
	return r.current, welcome, nil
}

// detach is called once no call of a is in progress.
func (r *runner) detach(a *attachment) {
	r.mu.Lock()
	uploads := a.uploads
	a.uploads = nil
	if r.current == a {
		r.current, r.lastSeen = nil, time.Now()
	}
	r.mu.Unlock()
	for _, u := range uploads {
		u.Discard()
	}
}

func (r *runner) latestHello() wire.Hello {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.hello
}

func (r *runner) unattachedFor() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current != nil {
		return 0
	}
	return time.Since(r.lastSeen)
}

// whileCurrent calls do under the lock, unless a is superseded.
func (a *attachment) whileCurrent(do func() error) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.current != a {
		return wire.ErrFenced
	}
	return do()
}

func (a *attachment) Superseded() <-chan struct{} { return a.superseded }

func (a *attachment) Next(ctx context.Context, after uint64) (wire.OutboxItem, error) {
	r, err := a.journal.Next(ctx, after, &a.item)
	select {
	case <-a.superseded:
		return wire.OutboxItem{}, wire.ErrFenced
	default:
		return r, err
	}
}

func (a *attachment) Ack(offset uint64) error {
	return a.whileCurrent(func() error {
		forgotten, err := a.journal.Ack(offset)
		for _, key := range forgotten {
			a.downloads[key].Close()
			delete(a.downloads, key)
		}
		return err
	})
}

func (a *attachment) Start(ctx context.Context, w wire.Work) error {
	if err := a.permit(ctx, w); err != nil {
		_ = a.setUpload(w.Key, nil) // If this fails, the upload goes with the attachment.
		return err
	}
	started := make(chan struct{})
	patience := time.After(backlogPatience)
	for {
		changed := a.journal.Changed()
		err := a.whileCurrent(func() error {
			err := a.begin(w, started)
			if errors.Is(err, errTransferring) {
				changed = a.transferred
			}
			return err
		})
		switch {
		case err == nil:
			select {
			case <-started:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		case errors.Is(err, journal.ErrTooMany):
			return wire.Failf("busy", "%v in the sandbox; wait for some of it to end, or cancel it", err)
		case errors.Is(err, syscall.ENOSPC):
			return files.Explain(err, "cannot journal the work")
		case !errors.Is(err, journal.ErrBacklog) && !errors.Is(err, errTransferring):
			return err
		}
		select {
		case <-changed:
		case <-patience:
			return wire.Failf("busy", "%v", err)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// permit applies the policy to work that has not begun.
func (a *attachment) permit(ctx context.Context, w wire.Work) (err error) {
	p := a.setup.Policy
	switch {
	case !p.Restricts() || a.journal.Has(w.Key):
	case w.Exec != nil:
		err = checkCommand(p, w.Exec)
	case w.Steer != nil && w.Steer.Op == wire.SteerInput:
		// The policy may have changed since the command started.
		if c := a.command(w.Steer.Target); c != nil {
			err = checkCommand(p, c.exec)
		}
	case w.Code != nil:
		err = permitCode(p, w.Code)
	case w.File != nil:
		a.mu.Lock()
		upload := a.uploads[w.Key]
		a.mu.Unlock()
		err = a.files.Permit(ctx, p, *w.File, upload)
	}
	return denied(err)
}

func checkCommand(p policy.Policy, e *wire.Exec) error {
	switch err := p.CheckExec(e.Argv, e.Env); {
	case err != nil:
		return err
	case e.TTY != nil:
		return p.CheckTerminal()
	case e.StdinOpen:
		return p.CheckOpenInput(e.Argv)
	}
	return nil
}

// denied makes the policy's refusal a failure of the work.
func denied(err error) error {
	if denial, ok := errors.AsType[policy.Denial](err); ok {
		return wire.Failf(events.ReasonDenied, "%v", denial)
	}
	return err
}

// begin journals w and sets it going. If it succeeds, started is closed once w has started.
func (a *attachment) begin(w wire.Work, started chan<- struct{}) error {
	switch {
	case a.journal.Has(w.Key):
		close(started)
		return nil
	case a.ctx.Err() != nil:
		return process.ErrClosed
	case a.quiesced || a.processes.Frozen():
		return wire.ErrQuiesced
	case inert(w):
	case a.unfilled:
		return wire.Failf("busy", "%v", errUnfilled)
	case len(a.transferring) > 0:
		return errTransferring
	}
	var t *turn
	if w.Turn != nil {
		var err error
		if t, err = a.admitTurn(w); err != nil {
			return err
		}
		w.Exec = a.turnCommand(w.Turn)
	}
	upload := a.uploads[w.Key]
	if w.Exec != nil && len(a.setup.Policy.Exec.Allow) > 0 {
		// Bash's builtins find commands in words that are plain text to sh, and to the policy.
		w.Exec.PreferBash = false
	}
	if err := a.record(w); err != nil {
		return err
	}
	delete(a.uploads, w.Key)
	ctx, cancel := context.WithCancelCause(a.ctx)
	if a.running[w.Key] = cancel; t != nil {
		a.turns[w.Key] = t
	}
	launched := func() {}
	if conveys(w) {
		a.waiting[w.Key] = &waiter{calls: make(chan func(context.Context) error), ended: make(chan struct{})}
	} else if !inert(w) {
		// Work that a freeze caught before its start could not be cancelled.
		launched = a.processes.Excuse()
	}
	a.work.Go(func() {
		defer cancel(nil)
		a.do(ctx, w, upload, sync.OnceFunc(func() {
			launched()
			close(started)
		}))
	})
	return nil
}

func (r *runner) record(w wire.Work) error {
	if w.Steer != nil {
		return r.journal.BeginLight(w.Key)
	}
	return r.journal.Begin(w.Key, w.Exec != nil || w.Code != nil)
}

func (a *attachment) Cancel(key string, retire bool) error {
	cause := errCancelled
	if retire {
		cause = errRetired
	}
	return a.whileCurrent(func() error {
		if cancel := a.running[key]; cancel != nil {
			cancel(cause)
		}
		return nil
	})
}

func (a *attachment) Quiesce() (quiesced bool, err error) {
	err = a.whileCurrent(func() error {
		a.quiesced = a.journal.Quiesce()
		quiesced = a.quiesced
		return nil
	})
	return quiesced, err
}
