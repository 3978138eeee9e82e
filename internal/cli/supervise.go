package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/google/uuid"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

// workOptions say how exec and prompt run their work.
type workOptions struct {
	id, profile                    string
	background, stdin, agentEvents bool
}

// run sends work, and follows it to its end unless it is for the background.
func (a *app) run(ctx context.Context, s session, request events.Request, o workOptions) (err error) {
	// This comes before sending, so that no signal can strand work that has just started.
	interrupts := make(chan os.Signal, 2)
	signal.Notify(interrupts, os.Interrupt, syscall.SIGTERM)
	defer signal.Stop(interrupts)

	discardStdin := func() {}
	if exec, ok := request.(*events.Exec); ok && o.stdin {
		if discardStdin, err = a.giveStdin(ctx, s, exec, interrupts); err != nil {
			return err
		}
	}
	e, err := events.New(source, cmp.Or(o.id, uuid.NewString()), request)
	if err != nil {
		return err
	}
	if o.profile != "" {
		e.SetExtension("profile", o.profile)
	}
	defer a.explainWaiting(ctx, s)()
	work, err := a.start(ctx, s, e, interrupts)
	if err != nil {
		return err
	}
	if o.background {
		work.Close()
		return a.show(s.report(work, nil), printable(work.ID()))
	}
	out := a.output()
	if o.agentEvents {
		out.Events = a.showAgentEvent
	}
	result, err := a.supervise(ctx, s, work, out, interrupts)
	if result.Outcome != "" {
		discardStdin()
	}
	return a.finish(s, work, result, err)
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
func (a *app) supervise(ctx context.Context, s session, work *client.Work, out client.Output, interrupts <-chan os.Signal) (client.Result, error) {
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
