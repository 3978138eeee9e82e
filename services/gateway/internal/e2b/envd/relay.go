package envd

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/e2b/envd/spec"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

// An SDK must have the pid before anything else. A short command's result brings that for nothing,
// so output is held for pidPatience, or up to maxHeld bytes, before the session is asked.
const (
	pidPatience = 40 * time.Millisecond
	maxHeld     = 1 << 20
)

// relay turns a command's output and result into the events of a stream.
type relay struct {
	*call
	work     *client.Work
	terminal bool
	// after, if set, passes over the output that was stored up to then.
	after uint64
	send  func(*spec.ProcessNews) error

	// announced says that the caller has the pid, and ended that the work is known to have a result.
	announced, ended bool
	held             []*spec.Bytes
	heldSize         int
	gauge            gauge
}

// ending is what waiting for work returned.
type ending struct {
	client.Result
	err error
}

// chunk is a run of bytes that work has printed.
type chunk struct {
	stream events.Stream
	bytes  []byte
}

type chunkWriter struct {
	ctx    context.Context
	stream events.Stream
	to     chan<- chunk
}

func (w chunkWriter) Write(b []byte) (int, error) {
	select {
	case w.to <- chunk{w.stream, bytes.Clone(b)}:
		return len(b), nil
	case <-w.ctx.Done():
		return 0, w.ctx.Err()
	}
}

// follow reads work until ctx ends. Its ending comes once all of its output has been taken.
func follow(ctx context.Context, work *client.Work, after uint64) (<-chan chunk, <-chan ending) {
	output, ended := make(chan chunk), make(chan ending, 1)
	go func() {
		result, err := work.Stream(ctx, client.Output{
			Stdout: chunkWriter{ctx, events.Stdout, output}, Stderr: chunkWriter{ctx, events.Stderr, output}, After: after,
		})
		ended <- ending{result, err}
	}()
	return output, ended
}

func (r *relay) run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	output, ended := follow(ctx, r.work, r.after)
	found := make(chan ending, 1)
	if !r.announced {
		defer time.AfterFunc(pidPatience, func() { found <- r.askPID(ctx) }).Stop()
	}
	var stopping <-chan struct{}
	if r.terminal {
		// Any other command may yet end in the time that requests are given.
		stopping = r.Stopping.Done()
	}
	keepAlive, gauging := time.Tick(r.keepAliveEvery()), time.Tick(gaugeEvery)
	for {
		more := output
		if r.heldSize >= maxHeld {
			more = nil
		}
		var err error
		select {
		case chunk := <-more:
			err = r.pass(chunk)
		case started := <-found:
			if err = started.err; err == nil && started.PID == 0 {
				return r.finish(started)
			} else if err == nil {
				r.remember(started.PID, r.work.Source(), r.work.ID())
				err = r.announce(started.PID)
			}
		case <-keepAlive:
			if r.announced {
				err = r.emit(&spec.ProcessEvent{Keepalive: &spec.Nothing{}})
			}
		case <-gauging:
			err = r.checkCap(ctx)
		case <-stopping:
			err = errStopping
		case end := <-ended:
			return r.finish(end)
		}
		if err != nil {
			return err
		}
	}
}

// askPID returns the pid of a command that runs, or else its result.
func (r *relay) askPID(ctx context.Context) (found ending) {
	p, err := r.work.Process(ctx)
	if found.PID, found.err = p.PID, err; errors.Is(err, client.ErrEnded) {
		found.Result, found.err = r.work.Wait(ctx)
	}
	return found
}

func (r *relay) emit(event *spec.ProcessEvent) error { return r.send(&spec.ProcessNews{Event: event}) }

func (r *relay) announce(pid int) error {
	if r.announced {
		return nil
	}
	err := r.emit(&spec.ProcessEvent{Start: &spec.Started{Pid: uint32(pid)}})
	for _, data := range r.held {
		if err == nil {
			err = r.emit(&spec.ProcessEvent{Data: data})
		}
	}
	r.announced, r.held, r.heldSize = true, nil, 0
	return err
}

func (r *relay) pass(c chunk) error {
	r.gauge.printed += int64(len(c.bytes))
	data := &spec.Bytes{}
	switch {
	case r.terminal:
		data.Pty = c.bytes
	case c.stream == events.Stderr:
		data.Stderr = c.bytes
	default:
		data.Stdout = c.bytes
	}
	if r.announced {
		return r.emit(&spec.ProcessEvent{Data: data})
	}
	r.held, r.heldSize = append(r.held, data), r.heldSize+len(c.bytes)
	return nil
}

func (r *relay) finish(end ending) error {
	expired := errors.Is(end.err, client.ErrOutputExpired)
	switch r.ended = end.err == nil || expired; {
	case !r.ended:
		return end.err
	case end.PID == 0 && end.Outcome == events.OutcomeFailed:
		return notStarted(end.Result)
	case end.PID == 0 || end.ExitCode == nil:
		return end.Err()
	}
	r.finishing = true
	if err := cmp.Or(r.announce(end.PID), r.endedBy(end.Result.Result)); err != nil {
		return err
	}
	ended := endOf(end.Result)
	switch {
	case end.Outcome == events.OutcomeTimeout:
		return problem.New(http.StatusGatewayTimeout, "timeout", "the command %s", end.Message)
	case end.Capped:
		return incomplete("the command ended with %s, but printed more than its profile's maxOutput, so the rest is missing; send that much to a file", ended.Status)
	case expired:
		return incomplete("the command ended with %s, but its %v", ended.Status, end.err)
	}
	return r.emit(&spec.ProcessEvent{End: ended})
}

func notStarted(result client.Result) error {
	switch result.Reason {
	case "command_not_found":
		return problem.BadRequest("%s; E2B's SDKs need a template whose image has /bin/bash", result.Message)
	case events.ReasonNotFound, reasonNotDirectory:
		// As not_found it would be taken for a missing process.
		return problem.BadRequest("%s", result.Message)
	}
	return result.Err()
}

// endOf words an exit as Go does, since envd is written in that and programs match on the text.
func endOf(result client.Result) *spec.Ended {
	ended := &spec.Ended{ExitCode: int32(*result.ExitCode), Exited: true, Status: fmt.Sprintf("exit status %d", *result.ExitCode)}
	if result.Signal != "" {
		ended = &spec.Ended{ExitCode: -1, Status: "signal: " + unix.SignalNum(result.Signal).String()}
	}
	switch {
	case result.Outcome == events.OutcomeOK:
	case result.Reason == "oom_killed" || result.Outcome == events.OutcomeCancelled:
		// A command may answer a cancel by exiting with 0, and has not done its work.
		ended.ExitCode, ended.Error = cmp.Or(ended.ExitCode, -1), ended.Status+": "+result.Message
	default:
		ended.Error = ended.Status
	}
	return ended
}
