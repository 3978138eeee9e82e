package task

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
)

const (
	// serveFor is how long Serve runs before it makes way for the next.
	serveFor = time.Hour
	// pollInterval is how often the logs are read in case an announcement was lost.
	pollInterval = 2 * time.Second
	// quietFor merges quick flips between running and idle.
	quietFor = 100 * time.Millisecond
	// soundAfter is how long an attachment that did nothing must last to count as having worked.
	soundAfter = 10 * time.Second
)

// server is Serve: a reader with a runner, and the loop that drives both. Everything but the
// transfers happens on its one goroutine, and none of it involves Temporal.
type server struct {
	*reader
	news

	// heldStop is the event that the record's WaitingFor describes.
	heldStop *item
	yielding bool
}

func serve(ctx context.Context, h *hold) (signals.TaskDone, error) {
	s := &server{}
	var err error
	if s.reader, err = newReader(ctx, h); err != nil {
		return signals.TaskDone{}, err
	}
	stop, err := s.listen()
	defer stop()
	if err != nil {
		return signals.TaskDone{}, err
	}

	var done signals.TaskDone
	began := time.Now()
	if err = s.attach(ctx); s.runner != nil {
		defer s.runner.close()
	}
	if err == nil {
		if cause := h.task.Close; cause != nil {
			s.end(signals.WantClose, *cause)
		}
		done, err = s.loop(ctx)
	}
	_, broke := errors.AsType[sandboxError](err)
	switch {
	case errors.Is(err, errUnfit):
		done = signals.TaskDone{Want: signals.WantAnother}
	case errors.Is(err, errWorkspaceLost):
		done = signals.TaskDone{Want: signals.WantClose, Why: signals.Why{Reason: signals.ReasonWorkspaceLost, Message: err.Error()}}
	case broke && s.runner != nil && s.runner.ending != nil:
		// The sandbox was about to be stopped anyway.
		done = s.runner.ending.done
	case broke && s.runner != nil && (s.runner.progressed || time.Since(began) > soundAfter && !errors.Is(err, context.DeadlineExceeded)):
		zerolog.Ctx(ctx).Info().Err(err).Msg("lost the stream to the runner")
		done = signals.TaskDone{Want: signals.WantCheck}
	case err != nil:
		return done, err
	}
	s.countTouch()
	return done, s.checkpoint(ctx)
}

func (s *server) loop(ctx context.Context) (signals.TaskDone, error) {
	poll, quiet, timeUp := time.NewTicker(pollInterval), time.NewTimer(quietFor), time.After(serveFor)
	defer poll.Stop()
	defer quiet.Stop()
	catalogChanged := s.Catalog.Changed()
	s.reviewSetup()
	// This finds what came between the first read and the start of listening.
	err := s.scout(ctx, 0)
	for err == nil {
		if err = s.advance(ctx); err != nil {
			break
		}
		if err = s.showState(ctx, quiet); err != nil {
			break
		}
		if err = s.showWait(ctx); err != nil {
			break
		}
		s.tryUpdate(ctx, pollInterval)
		if done, over, err := s.over(ctx); over || err != nil {
			return done, err
		}

		records, resume := s.outbox()
		select {
		case record, open := <-records:
			if !open {
				return signals.TaskDone{}, sandboxError{fmt.Errorf("the stream to the runner ended: %w", s.runner.Err())}
			}
			err = s.receive(ctx, record)
		case <-s.stored:
			err = s.catchUp(ctx)
		case ended := <-s.runner.transferred:
			err = ended(ctx)
		case nudge := <-s.nudges:
			err = s.nudged(ctx, nudge)
		case <-poll.C:
			err = s.poll(ctx)
		case <-catalogChanged:
			catalogChanged = s.Catalog.Changed()
			s.reviewSetup()
		case <-quiet.C:
		case <-resume:
		case <-timerFor(s.alarmAt()):
		case <-timeUp:
			s.yielding = true
		case <-s.Stopping:
			return signals.TaskDone{}, nil
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return signals.TaskDone{}, err
}

// timerFor is nil unless t is still to come. The poll makes up for one that has just passed.
func timerFor(t time.Time) <-chan time.Time {
	if wait := time.Until(t); wait > 0 {
		return time.After(wait)
	}
	return nil
}

func (s *server) poll(ctx context.Context) error {
	s.countTouch()
	if err := s.scout(ctx, 0); err != nil {
		return err
	}
	if err := errors.Join(s.giveUpOverdue(ctx), s.keepIdentity(ctx)); err != nil {
		return err
	}
	return s.checkpoint(ctx)
}

// working reports whether anything is queued, or running that keeps the session awake.
func (s *server) working() bool {
	return s.runner.busy() || s.input.head() != nil
}

// showState announces running at once, and idle once it has held for a moment.
func (s *server) showState(ctx context.Context, quiet *time.Timer) error {
	switch state := s.record.Change.State; {
	case s.runner.busy() && state != events.StateRunning:
		return s.announce(ctx, events.StateRunning, signals.Why{})
	case s.working() || state == events.StateIdle || len(s.record.Stops) > 0:
		return nil
	}
	if wait := time.Until(s.record.ActiveAt.Add(quietFor)); wait > 0 {
		quiet.Reset(wait)
		return nil
	}
	return s.announce(ctx, events.StateIdle, signals.Why{})
}

// over reports whether Serve is to return, and with what.
func (s *server) over(ctx context.Context) (done signals.TaskDone, over bool, err error) {
	if want, cause := s.stopWanted(); want != "" {
		s.end(want, cause)
	}
	if s.runner.ending != nil {
		over, err = s.windDown(ctx)
		return s.runner.ending.done, over, err
	}
	// The timers are the workflow's, so it has to hear of a change.
	changed := s.record.IdleTimeout != s.task.IdleTimeout || !s.record.LifetimeEnd().Equal(s.task.CloseAt)
	s.runner.draining = s.yielding || changed || s.runner.outdated
	return done, s.runner.draining && !s.runner.transferring(), nil
}
