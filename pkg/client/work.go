package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync/atomic"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/pkg/events"
)

// Work is an event that was sent to a session. It is safe for concurrent use, and can be read
// any number of times for as long as its answers are stored.
type Work struct {
	session *Session
	name    api.Work
	// digest and sequence are unknown, and zero, after Attach.
	digest   string
	sequence uint64
	// inbox has listened since before the event was sent. The first reader takes it.
	inbox atomic.Pointer[inbox]
}

// Output says where the output of a command or a turn goes. A nil writer discards its stream.
type Output struct {
	Stdout, Stderr io.Writer
	// StdoutOffset and StderrOffset are the numbers of bytes that the reader already has.
	StdoutOffset, StderrOffset int64
	// After, if set, is a [Session.LastSequence]. What was stored up to then is passed over, and so is
	// output that has expired.
	After uint64
	// Events, if set, is called with each event that the agent or a watch emits for the work before it
	// ends, in order with the output. An error from it ends the reading.
	Events func(event.Event) error
}

// Source is the source of the event, which with its id names the work.
func (w *Work) Source() string { return w.name.Source }

// ID is the id of the event.
func (w *Work) ID() string { return w.name.ID }

// Wait returns the work's result.
func (w *Work) Wait(ctx context.Context) (Result, error) { return w.Stream(ctx, Output{}) }

// Stream writes each byte of a command's output once and in order, then returns its result. A
// slow writer delays only this call, though it cannot end while a Write is blocked.
func (w *Work) Stream(ctx context.Context, out Output) (Result, error) {
	return w.readWith(ctx, newReader(w, out, false))
}

func (w *Work) readWith(ctx context.Context, r *reader) (Result, error) {
	address, client := w.session.address, w.session.client
	if err := address.Validate(); err != nil {
		return Result{}, err
	}
	in := w.inbox.Swap(nil)
	if in == nil {
		r.behind = true
		var err error
		if in, err = client.listen(address, w.name); err != nil {
			return Result{}, err
		}
	}
	defer client.stopListening(address, w.name, in)
	result, err := r.read(ctx, in)
	if result.ResultsObject != nil {
		err = cmp.Or(client.loadResults(ctx, &result), err)
	}
	return result, err
}

// Peek is [Work.Stream] without the waiting: it writes what is stored by now. The result is nil
// if the work has not ended.
func (w *Work) Peek(ctx context.Context, out Output) (*Result, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r := newReader(w, out, true)
	for !r.complete() && r.catchUp(ctx) {
		if reply := <-r.replay; reply.err != nil {
			return nil, reply.err
		} else if err := r.takeReply(ctx, reply); err != nil {
			// A writer may stop the reading on purpose, and must still learn of a gap in what it got.
			return nil, errors.Join(err, r.expiry())
		}
	}
	return r.result, cmp.Or(w.session.client.loadResults(ctx, r.result), r.expiry())
}

// Cancel asks the session to stop the work, queued or running, which then ends as cancelled.
// Work that has already ended keeps its result, and that is no error.
func (w *Work) Cancel(ctx context.Context) error {
	result, err := w.session.Do(ctx, w.cancellation())
	if err != nil {
		return err
	}
	return result.Err()
}

func (w *Work) cancellation() *events.Cancel {
	return &events.Cancel{ID: w.name.ID, Source: w.name.Source, Digest: w.digest}
}

// Abandon sends a cancel if that can be done soon, though ctx may have ended, and waits for nothing more.
func (w *Work) Abandon(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), attemptTimeout)
	defer cancel()
	if sent, err := w.session.Start(ctx, w.cancellation()); err == nil {
		sent.Close()
	}
}

// Close frees what [Session.Send] set up for a reader that will not come. The work goes on.
func (w *Work) Close() {
	if in := w.inbox.Swap(nil); in != nil {
		w.session.client.stopListening(w.session.address, w.name, in)
	}
}

// answeredBy reports whether an answer under the work's name is for this event and attempt.
// The result is nil for output.
func (w *Work) answeredBy(cause events.Cause, result *events.Result) bool {
	if w.digest != "" && cause.Digest != w.digest {
		return false
	}
	if result == nil || result.Outcome != events.OutcomeRejected {
		return true
	}
	if w.digest == "" {
		return result.Reason != events.ReasonIDReused
	}
	return cause.Sequence >= w.sequence
}
