package task

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/lullwake/lullwake/internal/session"
	"github.com/lullwake/lullwake/pkg/events"
)

// Temporal can reach a running activity only in the reply to its next heartbeat, and only to
// cancel it. So the workflow's questions reach Serve over core NATS instead.

const nudgeWait = 2 * time.Second

func nudgeSubject(address events.Address, fence uint64) string {
	return fmt.Sprintf("lullwake.sys.nudge.%s.%s.%d", address.Tenant, address.Session, fence)
}

// Nudge asks a Serve task, on whichever worker it runs. The reply is empty if it does not answer.
func (p *Performer) Nudge(ctx context.Context, nudge session.Nudge) (reply session.Nudged) {
	ctx, cancel := context.WithTimeout(ctx, nudgeWait)
	defer cancel()
	request, _ := json.Marshal(nudge) // a Nudge always encodes
	if msg, err := p.NATS.RequestWithContext(ctx, nudgeSubject(nudge.Address, nudge.Fence), request); err == nil {
		_ = json.Unmarshal(msg.Data, &reply) // as good as no answer
	}
	return reply
}

func (s *server) nudged(ctx context.Context, msg *nats.Msg) error {
	var nudge session.Nudge
	if err := json.Unmarshal(msg.Data, &nudge); err != nil {
		return fmt.Errorf("read a nudge: %w", err)
	}
	var reply session.Nudged
	switch {
	case nudge.Close != nil:
		s.end(session.WantClose, *nudge.Close)
	case nudge.Sleep && s.runner.ending == nil:
		// An event whose announcement was lost must not be slept on.
		if err := s.scout(ctx, 0); err != nil {
			return err
		}
		if err := s.advance(ctx); err != nil {
			return err
		}
		if reply.IdleIn = s.idleIn(); reply.IdleIn == 0 && s.record.IdleTimeout > 0 {
			s.end(session.WantSuspend, session.Cause{Reason: session.ReasonIdle})
		}
	}
	s.yielding = s.yielding || nudge.Yield
	data, _ := json.Marshal(reply) // a Nudged always encodes
	_ = msg.Respond(data)          // unanswered, the nudge comes again
	return nil
}

// idleIn is the least time until the session can have been idle for its whole timeout.
func (s *server) idleIn() time.Duration {
	if s.working() || len(s.record.Stops) > 0 {
		// A tiny timeout must not have the workflow asking without pause.
		return max(s.record.IdleTimeout, time.Second)
	}
	return max(0, time.Until(s.record.ActiveAt.Add(s.record.IdleTimeout)))
}
