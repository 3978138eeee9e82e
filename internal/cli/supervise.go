package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/google/uuid"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

// workOptions say how exec and prompt run their work.
type workOptions struct {
	id, profile             string
	background, agentEvents bool
	// These are for a command.
	noStdin, wholeStdin, tty bool
}

// A job is one piece of work that this run sends and follows.
type job struct {
	*app
	workOptions
	s session
	// named says that the user chose the id.
	named      bool
	interrupts chan os.Signal
}

// An ending is how far a job got. It has no work if that was never sent.
type ending struct {
	work   *client.Work
	result client.Result
	err    error
}

func (e ending) rejectedAs(reasons ...string) bool {
	return e.result.Outcome == events.OutcomeRejected && slices.Contains(reasons, e.result.Reason)
}

// run sends work, and follows it to its end unless it is for the background.
func (a *app) run(ctx context.Context, s session, request events.Request, o workOptions) error {
	j := &job{app: a, workOptions: o, s: s, named: o.id != "", interrupts: make(chan os.Signal, 2)}
	j.id = cmp.Or(o.id, uuid.NewString())
	// This comes before sending, so that no signal can strand work that has just started.
	signal.Notify(j.interrupts, os.Interrupt, syscall.SIGTERM)
	defer signal.Stop(j.interrupts)

	var end ending
	switch exec, isCommand := request.(*events.Exec); {
	case isCommand && o.tty && !o.background:
		end = j.onTerminal(ctx, *exec)
	case !isCommand || o.noStdin || isTerminal(a.stdin):
		end = j.perform(ctx, request, nil)
	case o.background || o.wholeStdin || isRegularFile(a.stdin):
		end = j.withWholeInput(ctx, *exec, a.stdin)
	default:
		end = j.withPipe(ctx, *exec)
	}
	switch {
	case end.work == nil:
		return end.err
	case o.background:
		return a.show(s.report(end.work, nil), printable(end.work.ID()))
	}
	return a.finish(s, end.work, end.result, end.err)
}

// perform sends a request, and follows it unless it is for the background. feed may be nil.
func (j *job) perform(ctx context.Context, request events.Request, feed feeder) (end ending) {
	e, err := events.New(source, j.id, request)
	if err != nil {
		return ending{err: err}
	}
	if j.profile != "" {
		e.SetExtension("profile", j.profile)
	}
	defer j.explainWaiting(ctx, j.s)()
	if end.work, end.err = j.start(ctx, j.s, e, j.interrupts); end.err != nil {
		return end
	}
	if j.background {
		end.work.Close()
		return end
	}
	out := j.output()
	if j.agentEvents {
		out.Events = j.showAgentEvent
	}
	stopFeeding := feed.start(ctx, j.s, end.work)
	end.result, end.err = j.supervise(ctx, j.s, end.work, out, j.interrupts, func() { _ = stopFeeding() })
	if err := stopFeeding(); err != nil && end.result.Outcome == events.OutcomeCancelled {
		end.err = err
	}
	return end
}

// start sends work. A signal gives the sending a moment to finish, and is then left in
// interrupts to cancel what was sent.
func (a *app) start(ctx context.Context, s session, e event.Event, interrupts chan os.Signal) (*client.Work, error) {
	sent := inBackground(func() (*client.Work, error) { return s.Send(ctx, e) })
	select {
	case r := <-sent:
		return r.value, r.err
	case interrupt := <-interrupts:
		select {
		case r := <-sent:
			select {
			case interrupts <- interrupt:
			default:
			}
			return r.value, r.err
		case <-time.After(time.Second):
			a.notef("interrupted before the work was known to be stored; if it was, its id is %s", e.ID())
			return nil, exitCode(exitCancelled)
		}
	}
}

// supervise streams work that is ours to stop. What is left running with nobody to
// read it would hold up the session's queue.
func (a *app) supervise(ctx context.Context, s session, work *client.Work, out client.Output, interrupts <-chan os.Signal, stopFeeding func()) (client.Result, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer surviveBrokenPipe()()

	stop := &events.Cancel{ID: work.ID()}
	ended := inBackground(func() (client.Result, error) { return work.Stream(ctx, out) })
	var stopStored chan struct{}
	for {
		select {
		case r := <-ended:
			if r.value.Outcome == "" {
				sendBriefly(ctx, s, stop)
			}
			if errors.Is(r.err, syscall.EPIPE) {
				r.err = exitCode(exitBrokenPipe)
			}
			return r.value, r.err
		case <-interrupts:
		}
		if stopStored != nil {
			break
		}
		// Ctrl-C also ends what writes the input, and the command must not take that for its end.
		stopFeeding()
		stopStored = make(chan struct{})
		go func() {
			if sent, err := s.Start(ctx, stop); err == nil {
				sent.Close()
				close(stopStored)
			} else if ctx.Err() == nil {
				a.notef("could not cancel: %s", explain(err))
			}
		}()
		a.notef("cancelling; interrupt again to stop waiting")
	}
	// Two signals can come at once: timeout(1) signals its child, and then its process group.
	select {
	case <-stopStored:
		a.notef("not waiting any longer; 'lullwake attach %s %s' shows how it ends", s.name, work.ID())
	case <-time.After(patience):
		a.notef("the work may still be running; stop it with 'lullwake cancel %s %s'", s.name, work.ID())
	}
	return client.Result{}, exitCode(exitCancelled)
}

// sendBriefly sends a request that tidies up, if it can be stored soon, and waits for no result.
func sendBriefly(ctx context.Context, s session, request events.Request) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if work, err := s.Start(ctx, request); err == nil {
		work.Close()
	}
}
