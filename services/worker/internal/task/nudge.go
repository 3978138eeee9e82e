package task

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
)

// Temporal can reach a running activity only in the reply to its next heartbeat, and only to
// cancel it. So the workflow's questions reach Serve over core NATS instead.

const nudgeWait = 2 * time.Second

func nudgeSubject(address events.Address, fence uint64) string {
	return fmt.Sprintf("lullwake.sys.nudge.%s.%s.%d", address.Tenant, address.Session, fence)
}

// Nudge asks a Serve task, on whichever worker it runs. The reply is empty if it does not answer.
func (p *Performer) Nudge(ctx context.Context, nudge signals.Nudge) signals.Nudged {
	reply, _ := p.ask(ctx, nudge) // the workflow asks again
	return reply
}

func (p *Performer) ask(ctx context.Context, nudge signals.Nudge) (reply signals.Nudged, err error) {
	ctx, cancel := context.WithTimeout(ctx, nudgeWait)
	defer cancel()
	request, _ := json.Marshal(nudge) // a Nudge always encodes
	msg, err := p.NATS.RequestWithContext(ctx, nudgeSubject(nudge.Address, nudge.Fence), request)
	if err == nil {
		err = json.Unmarshal(msg.Data, &reply)
	}
	return reply, err
}

func (s *server) nudged(ctx context.Context, msg *nats.Msg) error {
	var nudge signals.Nudge
	if err := json.Unmarshal(msg.Data, &nudge); err != nil {
		return fmt.Errorf("read a nudge: %w", err)
	}
	var reply signals.Nudged
	switch {
	case nudge.Close != nil && nudge.Close.Reason == signals.ReasonLifetime && !s.record.LifetimeEnd().Equal(s.task.CloseAt):
		// Serve is on its way to tell the workflow of the new lifetime.
	case nudge.Close != nil:
		s.end(signals.WantClose, *nudge.Close)
	case (nudge.Sleep || nudge.Evict) && s.runner.ending == nil:
		// An event whose announcement was lost must not be slept on.
		if err := s.scout(ctx, 0); err != nil {
			return err
		}
		if err := s.advance(ctx); err != nil {
			return err
		}
		s.countTouch()
		reply.IdleIn = s.idleIn(s.record.IdleTimeout)
		switch {
		case nudge.Evict && s.record.ActiveAt.After(nudge.IdleSince):
			// It was picked by a record that lacked its last use.
			if err := s.save(ctx); err != nil {
				return err
			}
		case nudge.Evict:
			if s.idleIn(evictAfter) == 0 && !s.record.Ephemeral {
				s.end(signals.WantSuspend, signals.Why{Reason: signals.ReasonQuota, Message: "it had been idle the longest, and another session was queued"})
			}
		case reply.IdleIn > 0 || s.record.IdleTimeout == 0:
		case s.record.Ephemeral:
			s.end(signals.WantClose, signals.Why{Reason: signals.ReasonIdle, Message: "an ephemeral session closes when it is idle"})
		default:
			s.end(signals.WantSuspend, signals.Why{Reason: signals.ReasonIdle})
		}
	}
	s.yielding = s.yielding || nudge.Yield
	data, _ := json.Marshal(reply) // a Nudged always encodes
	_ = msg.Respond(data)          // unanswered, the nudge comes again
	return nil
}

// idleIn is the least time until the session can have been idle for a whole timeout.
func (s *server) idleIn(timeout time.Duration) time.Duration {
	// An ephemeral session would close, and its alarms would never go off.
	if s.working() || len(s.record.Stops) > 0 || s.record.Ephemeral && len(s.record.Alarms) > 0 {
		// A tiny timeout must not have the workflow asking without pause.
		return max(timeout, time.Second)
	}
	return max(0, time.Until(s.record.ActiveAt.Add(timeout)))
}
