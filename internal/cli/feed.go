package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/lullwake/lullwake/internal/policy"
	"github.com/lullwake/lullwake/internal/readahead"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

// Piped input that ends within inputPatience goes with its command, and other input is streamed.
// A named command waits longer, since only the first kind can be compared with that of a repeat.
const inputPatience, namedInputPatience = 20 * time.Millisecond, time.Second

// withPipe runs a command whose standard input may take any time to end, or never do so.
func (j *job) withPipe(ctx context.Context, request events.Exec) ending {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	input := readahead.New(ctx, j.stdin)
	patience := inputPatience
	if j.named {
		patience = namedInputPatience
	}
	soon, stop := context.WithTimeout(ctx, patience)
	defer stop()
	if all, err := input.Peek(soon, readahead.MaxPeek); errors.Is(err, io.EOF) {
		if end := j.withWholeInput(ctx, request, bytes.NewReader(all)); !end.rejectedAs(events.ReasonIDReused) {
			return end
		}
		// The first run's input may have come more slowly.
		return j.withStream(ctx, request, input)
	}
	end := j.withStream(ctx, request, input)
	// The first run may have had its input whole, the runner may be old, or a policy may keep shells from open input.
	if end.rejectedAs(events.ReasonIDReused, events.ReasonUnsupported) || end.rejectedAs(events.ReasonDenied) && policy.ReadsCommands(request.Command.Args()) {
		return j.withWholeInput(ctx, request, input)
	}
	return end
}

// withStream takes nothing of input unless the command starts.
func (j *job) withStream(ctx context.Context, request events.Exec, input *readahead.Reader) ending {
	// It must not hold the queue, where what is to write its input may be waiting.
	request.StdinOpen, request.Background, request.Attended, request.KeepAwake = true, true, true, nil
	return j.perform(ctx, &request, func(ctx context.Context, work *client.Work) error {
		// A pipe that stays silent costs no event.
		if _, _ = input.Peek(ctx, 1); ctx.Err() != nil {
			return nil
		}
		if _, err := work.Process(ctx); err != nil {
			return err
		}
		return work.Feed(ctx, input)
	})
}

// onTerminal runs a command on a terminal that follows the user's own.
func (j *job) onTerminal(ctx context.Context, request events.Exec) ending {
	screen := &screen{app: j.app}
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(j.interrupts, syscall.SIGHUP)
	}
	request.Background, request.Attended, request.KeepAwake = true, true, nil
	return j.perform(ctx, &request, func(ctx context.Context, work *client.Work) error {
		// Until then, Ctrl-C cancels it.
		if _, err := work.Process(ctx); err != nil {
			return err
		}
		var typed <-chan outcome[struct{}]
		if !j.noStdin {
			if err := screen.makeRaw(); err != nil {
				return err
			}
			defer screen.restore()
			typed = inBackground(func() (struct{}, error) { return struct{}{}, work.Feed(ctx, j.stdin) })
		}
		for {
			select {
			case <-resized:
				if err := work.Input(ctx, events.ProcessInput{TTY: screen.tty()}); err != nil {
					return err
				}
			case r := <-typed:
				if r.err != nil {
					return r.err
				}
			case <-ctx.Done():
				return nil
			}
		}
	})
}

// tty is the screen's size, or a usual one if there is no terminal to ask.
func (s *screen) tty() *events.TTY {
	if rows, cols := s.size(); rows > 0 && cols > 0 {
		return &events.TTY{Rows: int64(rows), Cols: int64(cols)}
	}
	return &events.TTY{Rows: 24, Cols: 80}
}

// A feeder gives input to work that has been sent, until ctx ends.
type feeder func(context.Context, *client.Work) error

// start runs the feeder, if there is one. If that fails it cancels the work, which would otherwise
// wait for the rest of its input. stop returns that failure.
func (f feeder) start(ctx context.Context, s session, work *client.Work) (stop func() error) {
	if f == nil {
		return func() error { return nil }
	}
	ctx, cancel := context.WithCancel(ctx)
	failure := make(chan error, 1)
	go func() {
		defer close(failure)
		if err := f(ctx, work); err != nil && ctx.Err() == nil && !takesNoMore(err) {
			failure <- fmt.Errorf("the command is cancelled, as its input could not be sent: %w", err)
			if sent, err := s.Start(ctx, &events.Cancel{ID: work.ID()}); err == nil {
				sent.Close()
			}
		}
	}()
	return func() error {
		cancel()
		err := <-failure
		<-failure
		return err
	}
}

// takesNoMore reports whether input failed because of its command, whose own result will say why.
func takesNoMore(err error) bool {
	if failure, is := errors.AsType[*client.ResultError](err); is {
		if r := failure.Result; r.Outcome == events.OutcomeCancelled || r.Outcome == events.OutcomeLost || r.Reason == events.ReasonIDReused {
			return true
		}
	}
	return errors.Is(err, client.ErrEnded) || errors.Is(err, client.ErrInputClosed) || errors.Is(err, client.ErrSessionClosed)
}
