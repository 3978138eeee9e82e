package serve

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

// Nudge asks a Serve task, on whichever worker it runs.
func Nudge(ctx context.Context, conn *nats.Conn, nudge signals.Nudge) (reply signals.Nudged, err error) {
	ctx, cancel := context.WithTimeout(ctx, nudgeWait)
	defer cancel()
	request, _ := json.Marshal(nudge) // a Nudge always encodes
	msg, err := conn.RequestWithContext(ctx, nudgeSubject(nudge.Address, nudge.Fence), request)
	if err == nil {
		err = json.Unmarshal(msg.Data, &reply)
	}
	return reply, err
}

func (s *server) nudged() error {
	var nudge signals.Nudge
	if err := json.Unmarshal(s.nudge.Data, &nudge); err != nil {
		return fmt.Errorf("read a nudge: %w", err)
	}
	s.countTouch()
	s.inbox.Nudged(time.Now(), nudge)
	return nil
}
