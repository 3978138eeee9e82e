package task

import (
	"context"
	"time"

	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

const (
	// statusLag is how long the cluster has to say why a runner was started again.
	statusLag      = 10 * time.Second
	statusInterval = 200 * time.Millisecond
)

// noticeRestart announces a runner that came back in its pod before the cluster had reported its end.
func (r *reader) noticeRestart(ctx context.Context, welcome wire.Welcome) error {
	record, known := r.record, r.record.Runner
	record.Runner = welcome.Process
	if known == "" || known == welcome.Process || record.Pod != r.task.Sandbox.PodUID || !isAwake(record.Change.State) {
		return nil
	}
	wait, cancel := context.WithTimeout(ctx, statusLag)
	defer cancel()
	cause := signals.Why{Reason: signals.ReasonPodLost, Message: "the sandbox's container was restarted"}
	for ; wait.Err() == nil; time.Sleep(statusInterval) {
		// A read that fails costs only the explanation.
		if status, _ := r.Provider.Get(wait, r.ref()); status.Restarts > record.Restarts && status.Ended.PodUID == record.Pod {
			r.task.Sandbox.Restarts, r.task.Sandbox.Ended, cause.Message = status.Restarts, status.Ended, status.Ended.Message
			break
		}
	}
	return r.announce(ctx, events.StateResuming, cause)
}
