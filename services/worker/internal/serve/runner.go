package serve

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/hold"
	"github.com/lullwake/lullwake/internal/session/inbox"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

// runnerTimeout bounds each call to the runner. It is longer than the runner waits for room in its
// journal, so that its own refusal comes first.
const runnerTimeout = 40 * time.Second

// reconnectTime is how long the terminals that the last worker carried have to come back. A client
// notices within a beat of its tunnel that the worker has stopped, and within two that a call is lost.
const reconnectTime = 3 * time.Second

// carryOut does the effects that involve the runner, and leaves the rest to the reader.
func (s *server) carryOut(ctx context.Context, effect record.Effect) error {
	switch e := effect.(type) {
	case inbox.PublishOutput:
		return s.publishOutput(ctx, e)
	case inbox.Settle:
		return s.Reader.settle(ctx, e, s.awaitOutput)
	case inbox.Acknowledge:
		s.acknowledge(e.Through)
		return nil
	}
	if err := s.awaitOutput(); err != nil {
		return err
	}
	switch e := effect.(type) {
	case inbox.PublishChange:
		return s.publishChange(ctx, e)
	case inbox.Attach:
		return s.attach(ctx, e.KeepFrozen)
	case inbox.Start:
		s.start(ctx, e)
	case inbox.Upload:
		s.upload(ctx, e)
	case inbox.Convey:
		s.convey(ctx, e)
	case inbox.Fill:
		return s.fill(ctx, e.ID)
	case *inbox.Compare:
		e.Likeness = s.compare(ctx, e.ID)
	case inbox.Abort:
		s.beside.aborts[e.Key](errAborted)
	case inbox.Cancel:
		stop := s.runner.Cancel
		if e.Retire {
			stop = s.runner.Retire
		}
		defer s.cutShort(e.Key)
		return call(ctx, "cancel work", func(ctx context.Context) error { return stop(ctx, e.Key) })
	case *inbox.Quiesce:
		return call(ctx, "quiesce", func(ctx context.Context) (err error) {
			e.Agreed, err = s.runner.Quiesce(ctx)
			return err
		})
	case *inbox.Freeze:
		return s.freeze(ctx, e)
	case *inbox.Resize:
		refusal, err := s.sandbox.Resize(ctx, e.Resources)
		e.Granted, e.Refusal = refusal == nil && err == nil, refusal
		return err
	case *inbox.AskUpgrade:
		e.Possible = s.upgradePossible(ctx)
	case inbox.Reply:
		data, _ := json.Marshal(signals.Nudged(e)) // a Nudged always encodes
		_ = s.nudge.Respond(data)                  // unanswered, the nudge comes again
		s.nudge = nil
	default:
		return s.Reader.carryOut(ctx, effect)
	}
	return nil
}

func call(ctx context.Context, what string, do func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, runnerTimeout)
	defer cancel()
	if err := do(ctx); err != nil {
		return hold.OfSandbox(fmt.Errorf("%s: %w", what, err))
	}
	return nil
}

func (s *server) attach(ctx context.Context, keepFrozen bool) (err error) {
	var welcome wire.Welcome
	s.setup = s.sandbox.Setup()
	if s.runner, welcome, err = s.sandbox.Connect(ctx, s.setup, keepFrozen); s.runner == nil {
		return err
	}
	s.runner.LimitSilence(s.config.StreamTimeout)
	s.inbox.Attached(inbox.Attachment{
		Journal: welcome.Journal, Process: welcome.Process, WorkspaceEmpty: welcome.WorkspaceEmpty, Used: welcome.Used, Known: welcome.Known,
		Capacity: wire.MaxRunning, GracePeriod: s.setup.GracePeriod,
	})
	if s.runner.Outdated() {
		s.inbox.RunnerOutdated()
	}
	if !reflect.DeepEqual(s.setup, s.sandbox.Setup()) {
		s.inbox.Yield()
	}
	err = s.keepIdentity(ctx)
	s.inbox.Hinder(s.sandbox.Hindrance())
	return err
}

func (s *server) keepIdentity(ctx context.Context) error {
	return s.sandbox.KeepIdentity(ctx, !s.inbox.Ending(), func(renew func(context.Context) error, ended func(error) error) {
		s.beside.run(ctx, "", renew, ended)
	})
}

// upgradePossible answers an [inbox.AskUpgrade]. In doubt the runner stays.
func (s *server) upgradePossible(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, reconnectTime+pollInterval)
	defer cancel()
	can, err := s.sandbox.CanUpgrade(ctx)
	if err != nil {
		zerolog.Ctx(ctx).Warn().Err(err).Msg("cannot give the sandbox a newer runner")
	}
	if !can {
		return false
	}
	time.Sleep(time.Until(s.began.Add(reconnectTime)))
	defer s.countTouch()
	return !s.hold.Store.MayHaveTunnels(ctx, s.hold.Address)
}

// start does not hold up the loop, since the runner may need its outbox read to have room.
func (s *server) start(ctx context.Context, start inbox.Start) {
	work, handled := s.workFor(start)
	if !handled {
		refusal := inbox.NoHandler(start.Request)
		s.inbox.Declined(time.Now(), events.Result{Outcome: events.OutcomeRejected, Reason: refusal.Reason, Message: refusal.Message})
		return
	}
	s.dropHeadStart()
	s.starting = true
	work.Patient = work.Exec != nil && !work.Exec.StdinOpen && !s.inbox.Running(start.Key).Background
	handOver := func(ctx context.Context) error {
		return call(ctx, "hand over work", func(ctx context.Context) error { return s.runner.Start(ctx, work) })
	}
	s.beside.run(ctx, "", handOver, func(err error) error {
		s.starting = false
		if failure, ok := errors.AsType[*wire.Failure](err); ok {
			result := failed(failure)
			if failure.Reason == events.ReasonUnsupported && s.runner.Outdated() {
				// Its id can be used again, with a newer runner or for less.
				result.Outcome = events.OutcomeRejected
			}
			s.inbox.Declined(time.Now(), result)
			return nil
		}
		if err == nil {
			s.hold.ReportStarted(start.StoredAt)
			s.inbox.Started(time.Now())
		}
		return err
	})
}

// failed is the result of work that the runner would not or could not do.
func failed(failure *wire.Failure) events.Result {
	outcome := events.OutcomeFailed
	if failure.Reason == events.ReasonDenied || failure.Reason == events.ReasonNoHarness {
		outcome = events.OutcomeRejected
	}
	return events.Result{Outcome: outcome, Reason: failure.Reason, Message: failure.Message}
}

// receive passes an item of the outbox to the inbox.
func (s *server) receive(ctx context.Context, item wire.OutboxItem) error {
	switch entry := s.inbox.Running(item.Key); {
	case item.Event != nil:
		if err := s.forward(ctx, item); err != nil {
			return err
		}
	case entry == nil:
	case item.Output != nil:
		exhausted := s.hold.Store.Exhausted(ctx, s.hold.Address.Tenant)
		s.inbox.Output(time.Now(), item.Key, outputOf(item.Output), int64(len(item.Output.Data)), exhausted)
		item.Release()
	case item.Change != nil:
		s.inbox.Changed(time.Now(), item.Key, *item.Change, wire.ChangeCost(*item.Change), s.hold.Store.Exhausted(ctx, s.hold.Address.Tenant))
	case item.Outcome.Code != nil && item.Outcome.Code.Download && entry.Type == events.TypeCodeRun && entry.Result == nil:
		s.downloadResults(ctx, entry, *item.Outcome)
		s.inbox.Fetching(item.Key, item.Offset)
	case entry.Snapshot != nil:
		s.conclude(ctx, entry, item)
	case item.Outcome.File != nil && item.Outcome.File.Download && entry.Type == events.TypeFileRead && entry.Result == nil:
		s.download(ctx, entry, resultOf(entry.Type, item.Outcome))
		s.inbox.Fetching(item.Key, item.Offset)
	default:
		s.inbox.Ended(time.Now(), item.Key, resultOf(entry.Type, item.Outcome))
	}
	s.inbox.Received(item.Offset)
	return nil
}
