package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lullwake/lullwake/internal/telemetry"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

// handOver starts an event's work. The ledger has it before the runner does.
func (r *reader) handOver(ctx context.Context, t *turn) error {
	if r.runner.draining && !t.uploaded {
		return nil
	}
	if waits, cause := r.awaitsEgress(t); cause != nil && !t.uploaded {
		return r.reject(ctx, t, events.ReasonStartFailed, clip(cause.Error()))
	} else if waits && !t.uploaded {
		return nil
	}
	if object := events.ObjectOf(t.Request); object != nil && !t.uploaded {
		r.startUpload(ctx, t.item, *object)
		return nil
	}
	span := telemetry.Reserve(t.Cause.TraceParent, t.Cause.TraceState)
	work, err := r.workFor(t, cmp.Or(span, t.Cause.TraceParent))
	if err != nil {
		return r.reject(ctx, t, events.ReasonInvalidEvent, err.Error())
	}
	r.begin(t)
	entry := t.entry
	entry.Journal, entry.Pod = r.record.Journal, r.record.Pod
	entry.HandedAt, entry.Span = time.Now().UTC(), span
	var timeout time.Duration
	if exec, ok := t.Request.(*events.Exec); ok {
		timeout, entry.MaxOutput, entry.Background = work.Exec.Timeout, work.Exec.MaxOutput, exec.Background
		entry.Command = commandShown(exec.Command)
		entry.LetSleep = exec.Background && exec.KeepAwake != nil && !*exec.KeepAwake
	} else if work.Turn != nil {
		timeout, entry.MaxOutput, entry.Type = work.Turn.Timeout, work.Turn.MaxOutput, events.TypePrompt
	}
	if timeout > 0 {
		entry.Deadline = time.Now().UTC().Add(timeout)
	}
	if err := r.Store.SaveEntry(ctx, r.address, entry); err != nil {
		return err
	}

	// Its records may come before the reply, and it may even have ended by then.
	r.runner.jobs[t.key] = newJob(entry)
	err = r.start(ctx, work)
	if failure, ok := errors.AsType[*wire.Failure](err); ok {
		delete(r.runner.jobs, t.key)
		if err := r.conclude(ctx, t, failed(failure)); err != nil {
			return err
		}
		// As with any rejection, the event must not be read again.
		return r.save(ctx)
	}
	if err != nil {
		return err
	}
	r.reportStarted(t.item)
	if r.runner.jobs[t.key] != nil {
		r.record.Unfinished = append(r.record.Unfinished, t.key)
	}
	r.finish(t.item)
	r.runner.progressed, r.record.ActiveAt = true, time.Now().UTC()
	return nil
}

// start goes on delivering the outbox while it waits, since the runner may need the room.
func (r *reader) start(ctx context.Context, work wire.Work) (err error) {
	call, cancel := context.WithTimeout(ctx, runnerTimeout)
	defer cancel()
	started := make(chan error, 1)
	go func() { started <- r.runner.Start(call, work) }()
	for ended := false; err == nil; {
		records, resume := r.outbox()
		if ended {
			records = nil
		}
		select {
		case <-resume:
		case err := <-started:
			if err != nil {
				return sandboxError{fmt.Errorf("hand over work: %w", err)}
			}
			return nil
		case record, open := <-records:
			if ended = !open; open {
				err = r.receive(ctx, record)
			}
		case conclude := <-r.runner.transferred:
			err = conclude(ctx)
		}
	}
	return err
}

// failed is the result of work that the runner would not or could not do.
func failed(failure *wire.Failure) events.Result {
	outcome := events.OutcomeFailed
	if failure.Reason == events.ReasonDenied || failure.Reason == events.ReasonNoHarness {
		outcome = events.OutcomeRejected
	}
	return events.Result{Outcome: outcome, Reason: failure.Reason, Message: failure.Message}
}

// cancelJob marks the entry first, so that the cancel holds across a crash.
func (r *reader) cancelJob(ctx context.Context, j *job, why string) error {
	if j.entry.Cancel == "" && j.entry.Result == nil {
		j.entry.Cancel = why
		if err := r.Store.SaveEntry(ctx, r.address, j.entry); err != nil {
			return err
		}
	}
	return r.tell(ctx, j)
}

func (r *reader) tell(ctx context.Context, j *job) error {
	if j.told {
		return nil
	}
	j.told, j.due = true, time.Now()
	if j.download != nil {
		j.download.abort()
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, runnerTimeout)
	defer cancel()
	if err := r.runner.cancel(ctx, j.entry.Key); err != nil {
		return sandboxError{fmt.Errorf("cancel work: %w", err)}
	}
	return nil
}

// receive publishes a record of the outbox. One for work that was not handed to this sandbox is
// dropped: code in there can write to the journal.
func (r *reader) receive(ctx context.Context, record wire.OutboxItem) (err error) {
	switch j := r.runner.jobs[record.Key]; {
	case record.Event != nil:
		err = r.forward(ctx, record)
	case j == nil || j.download != nil:
	case record.Output != nil:
		// The runner applies the cap too, but it is not trusted to.
		size := int64(len(record.Output.Data))
		j.published, j.heardAt = j.published+size, time.Now()
		if j.entry.Result == nil && max(j.published, record.Output.Offset+size) <= j.entry.MaxOutput {
			err = r.publishOutput(ctx, j.entry, outputOf(record.Output))
		}
	case record.Outcome.File != nil && record.Outcome.File.Download && j.entry.Type == events.TypeFileRead && j.entry.Result == nil:
		r.startDownload(ctx, j, record)
	default:
		err = r.endJob(ctx, j, resultOf(j.entry.Type, record.Outcome))
	}
	if err != nil {
		return err
	}
	r.runner.received = record.Offset
	r.runner.acknowledge()
	return nil
}

func (r *reader) endJob(ctx context.Context, j *job, result events.Result) error {
	if result.Outcome == events.OutcomeCancelled && j.entry.Cancel != "" {
		result.Message = j.entry.Cancel
	}
	r.runner.progressed = r.runner.progressed || j.entry.Result == nil
	if err := r.settle(ctx, j.entry, r.withCause(result, j.entry.Pod)); err != nil {
		return err
	}
	delete(r.runner.jobs, j.entry.Key)
	r.runner.unacknowledged++
	if !j.entry.LetSleep {
		r.record.ActiveAt = time.Now().UTC()
	}
	return nil
}

// giveUpOverdue ends the jobs that the runner should have stopped long ago, so that a stuck or
// tampered runner cannot hold the queue.
func (r *reader) giveUpOverdue(ctx context.Context) error {
	for _, j := range r.runner.jobs {
		late := time.Since(j.due)
		overdue := min(late, time.Since(j.heardAt)) > overdueAfter || min(late, time.Since(j.takenAt)) > hopelessAfter
		if j.download == nil && !j.due.IsZero() && overdue {
			if err := r.endJob(ctx, j, lost("the sandbox did not report the end of work that it had to stop")); err != nil {
				return err
			}
		}
	}
	return nil
}

// acknowledge lets the runner forget what has been published, stopping short of any outcome
// whose content is still being fetched.
func (a *attachment) acknowledge() {
	through := a.received
	for _, j := range a.jobs {
		if j.download != nil {
			if j.download.offset == 0 {
				return
			}
			through = min(through, j.download.offset-1)
		}
	}
	if through == a.received {
		a.unacknowledged = 0
	}
	a.Ack(through)
}
