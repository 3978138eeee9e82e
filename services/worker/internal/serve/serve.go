package serve

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/hold"
	"github.com/lullwake/lullwake/internal/session/inbox"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

const (
	// MaxServeFor bounds [Config.ServeFor].
	MaxServeFor = time.Hour
	// TimeLimit is the longest that it may take, with the transfers that it then waits for.
	TimeLimit = MaxServeFor + 2*transferTimeout
	// pollInterval is how often the logs are read in case an announcement was lost.
	pollInterval = 2 * time.Second
	// soundAfter is how long an attachment that did nothing must last to count as having worked.
	soundAfter = 10 * time.Second
)

// Sandbox is the one that Serve is to use.
type Sandbox interface {
	// Setup is what its runner is to be given now, and Env what each command is.
	Setup() wire.Setup
	Env() map[string]string
	// Connect attaches to the runner. It returns no client and no error if it has turned the sandbox down.
	Connect(ctx context.Context, setup wire.Setup, keepFrozen bool) (*wire.Client, wire.Welcome, error)
	// FoundDirect reports, once, that to connect again would find a faster way.
	FoundDirect() bool
	// KeepIdentity looks at the pod's identity. If it needs another, it gives beside the work of
	// getting one, and what is then to be called on Serve's goroutine.
	KeepIdentity(ctx context.Context, mayRenew bool, beside func(work func(context.Context) error, ended func(error) error)) error
	Hindrance() *inbox.Hindrance
	// CanUpgrade reports whether a suspend and a resume would bring it another runner.
	CanUpgrade(context.Context) (bool, error)
	// Restorer returns a call that gives a thawed pod its requests back, on any goroutine.
	Restorer() func(context.Context) error
	// Resize gives it the session's own resources, or says why it cannot have them.
	Resize(context.Context, events.Resources) (*events.Refusal, error)
	// TryAmend gives the claim the session's labels and expiry, if that is due.
	TryAmend(ctx context.Context, timeout time.Duration)
}

// server is a reader with a runner. The inbox is used only on the goroutine of its loop.
type server struct {
	*Reader
	sandbox Sandbox
	began   time.Time
	news    news
	// runner is the held stream, and setup what was sent on it.
	runner *wire.Client
	setup  wire.Setup
	// beside is the work that goes on beside the loop.
	beside background
	// starting says that work is being handed over there.
	starting bool
	storing  storing
	// headStart is the upload that has no event yet.
	headStart *headStart
	restoring restoring
	conveying conveying
	// nudge is the one that is yet to be answered.
	nudge *nats.Msg
}

// Serve reads the session's events while attached to its runner, until the workflow has something
// to decide. None of it involves Temporal.
func Serve(ctx context.Context, r *Reader, box Sandbox) (signals.TaskDone, error) {
	beside := background{ended: make(chan func() error), aborts: map[string]context.CancelCauseFunc{}}
	s := &server{Reader: r, sandbox: box, began: time.Now(), beside: beside, conveying: conveying{works: map[string]*conveyance{}}}
	defer s.close()
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	if err := s.listen(); err != nil {
		return signals.TaskDone{}, err
	}
	err := s.loop(ctx)
	if hold.IsSandbox(err) && s.inbox.Broke(time.Since(s.began) > soundAfter && !errors.Is(err, context.DeadlineExceeded)) {
		zerolog.Ctx(ctx).Info().Err(err).Msg("lost the stream to the runner")
		err = s.run(ctx, s.carryOut)
	}
	if err != nil {
		return signals.TaskDone{}, err
	}
	s.countTouch()
	s.hold.SaveChanges()
	return *s.inbox.Done(), s.hold.Flush(ctx)
}

// close ends the stream, and waits for the transfers that were abandoned. Commands go on running.
func (s *server) close() {
	for _, stop := range s.news.stops {
		stop()
	}
	_ = s.awaitOutput() // the runner still has it
	if s.runner != nil {
		_ = s.runner.Close() // the stream has nothing to flush
	}
	for range s.beside.awaited {
		<-s.beside.ended
	}
}

func (s *server) loop(ctx context.Context) (err error) {
	poll, timeUp, catalogChanged := time.Tick(pollInterval), time.After(s.config.ServeFor), s.hold.Catalog.Changed()
	var settled <-chan time.Time
	for err == nil {
		if s.runner != nil {
			s.inbox.Hinder(s.sandbox.Hindrance())
		}
		if err = s.run(ctx, s.carryOut); err != nil {
			break
		}
		if s.sandbox.TryAmend(ctx, pollInterval); s.inbox.Done() != nil {
			break
		}
		if settled == nil {
			settled = time.After(settleAfter)
		}
		outbox, resumeAt := s.outbox()
		nudges := s.news.nudges
		if s.nudge != nil {
			nudges = nil
		}
		select {
		case item, open := <-outbox:
			switch {
			case open:
				err = s.receive(ctx, item)
			case s.starting:
				// Whether the work had started says whether the stream was ever sound.
				err = (<-s.beside.ended)()
			default:
				err = hold.OfSandbox(fmt.Errorf("the stream to the runner ended: %w", s.runner.Err()))
			}
		case failure := <-s.storing.stored:
			err = s.outputStored(failure)
		case <-s.news.stored:
			err = s.catchUp(ctx)
		case draft := <-s.news.drafts:
			s.follow(ctx, draft)
		case ended := <-s.beside.ended:
			err = ended()
		case s.nudge = <-nudges:
			err = s.nudged()
		case <-settled:
			s.settle(ctx)
		case <-poll:
			s.countTouch()
			s.showProgress()
			s.inbox.Poll(time.Now())
			if s.sandbox.FoundDirect() {
				s.inbox.Yield()
			}
			s.restore(ctx)
			err = s.keepIdentity(ctx)
		case <-catalogChanged:
			if catalogChanged = s.hold.Catalog.Changed(); !reflect.DeepEqual(s.setup, s.sandbox.Setup()) {
				s.inbox.Yield()
			}
		case <-timerFor(record.Earliest(s.inbox.WakeAt(), resumeAt)):
		case <-timeUp:
			s.inbox.Yield()
		case <-s.config.Stopping:
			s.inbox.Leave()
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

func timerFor(t time.Time) <-chan time.Time {
	if t.IsZero() {
		return nil
	}
	return time.After(time.Until(t))
}
