package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

// listenForInterrupts comes before sending, so that no signal can strand work that has just started.
func listenForInterrupts() (interrupts chan os.Signal, stop func()) {
	interrupts = make(chan os.Signal, 2)
	signal.Notify(interrupts, os.Interrupt, syscall.SIGTERM)
	return interrupts, func() { signal.Stop(interrupts) }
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

// leave prints the id of work that goes on unwatched.
func (a *app) leave(s session, work *client.Work) error {
	work.Close()
	if a.format == formatJSON {
		return a.printReport(s, work, nil)
	}
	_, err := fmt.Fprintln(a.stdout, printable(work.ID()))
	return err
}

func newEvent(id, profile string, request events.Request) (event.Event, error) {
	e, err := events.New(source, id, request)
	if err == nil && profile != "" {
		e.SetExtension("profile", profile)
	}
	return e, err
}

// sendBriefly sends a request that tidies up, if it can be stored soon, and waits for no result.
func sendBriefly(ctx context.Context, s session, request events.Request) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if work, err := s.Start(ctx, request); err == nil {
		work.Close()
	}
}
