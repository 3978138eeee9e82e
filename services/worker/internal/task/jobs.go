package task

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

// handOver starts an event's work. The ledger has it before the runner does.
func (r *reader) handOver(ctx context.Context, t *turn) error {
	if write, ok := t.Request.(*events.FileWrite); ok && write.Object != nil && !t.uploaded {
		r.startUpload(ctx, t.item, *write.Object)
		return nil
	}
	r.begin(t)
	entry := t.entry
	entry.Journal, entry.Pod = r.record.Journal, r.record.Pod
	if exec, ok := t.Request.(*events.Exec); ok {
		entry.MaxOutput, entry.Background = r.profile().MaxOutput, exec.Background
		entry.LetSleep = exec.Background && exec.KeepAwake != nil && !*exec.KeepAwake
	}
	if err := r.Store.SaveEntry(ctx, r.address, entry); err != nil {
		return err
	}

	call, cancel := context.WithTimeout(ctx, runnerTimeout)
	defer cancel()
	err := r.runner.Start(call, r.workFor(t))
	if failure, ok := errors.AsType[*wire.Failure](err); ok {
		return r.conclude(ctx, t, failed(failure))
	}
	if err != nil {
		return sandboxError{fmt.Errorf("hand over work: %w", err)}
	}
	r.track(entry)
	r.finish(t.item)
	r.runner.progressed, r.record.ActiveAt = true, time.Now().UTC()
	return nil
}

func failed(failure *wire.Failure) events.Result {
	return events.Result{Outcome: events.OutcomeFailed, Reason: failure.Reason, Message: failure.Message}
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
	j.told = true
	if j.download != nil {
		j.download.abort()
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, runnerTimeout)
	defer cancel()
	if err := r.runner.Cancel(ctx, j.entry.Key); err != nil {
		return sandboxError{fmt.Errorf("cancel work: %w", err)}
	}
	return nil
}

// receive publishes a record of the outbox. One for work that was not handed to this sandbox is
// dropped: code in there can write to the journal.
func (r *reader) receive(ctx context.Context, record wire.Record) (err error) {
	switch j := r.runner.jobs[record.Key]; {
	case j == nil || j.download != nil:
	case record.Output != nil:
		// The runner applies the cap too, but it is not trusted to.
		if j.published += int64(len(record.Output.Data)); j.entry.Result == nil && j.published <= j.entry.MaxOutput {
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
	r.runner.received, r.runner.progressed = record.Offset, true
	r.runner.acknowledge()
	return nil
}

func (r *reader) endJob(ctx context.Context, j *job, result events.Result) error {
	if result.Outcome == events.OutcomeCancelled && j.entry.Cancel != "" {
		result.Message = j.entry.Cancel
	}
	if err := r.settle(ctx, j.entry, result); err != nil {
		return err
	}
	delete(r.runner.jobs, j.entry.Key)
	if !j.entry.LetSleep {
		r.record.ActiveAt = time.Now().UTC()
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
	a.Ack(through)
}
