package chaos

import (
	"context"
	"errors"
	"syscall"
	"time"
)

// A stream to a runner is a process in its pod, for pods/exec, or else a connection that the runner has accepted.

func cutStream(_ context.Context, r *run, f *fault) error {
	if sockets := r.directSockets(f.pod); len(sockets) > 0 {
		defer sockets.close()
		f.target = "direct"
		return sockets.cut()
	}
	f.target = "exec"
	return signalAll(r.namespace.node.PodProcesses(f.pod, attachCommand), syscall.SIGKILL)
}

// stallStream leaves the stream open and silent for longer than the worker waits.
func stallStream(ctx context.Context, r *run, f *fault) error {
	if sockets := r.directSockets(f.pod); len(sockets) > 0 {
		defer sockets.close()
		f.target = "direct"
		hear, err := sockets.deafen()
		r.hold(ctx, f)
		return errors.Join(err, hear())
	}
	f.target = "exec"
	ends := r.namespace.node.PodProcesses(f.pod, attachCommand)
	if err := signalAll(ends, syscall.SIGSTOP); err != nil {
		return err
	}
	r.hold(ctx, f)
	_ = signalAll(ends, syscall.SIGCONT) // The pod may have gone to sleep.
	return nil
}

func (r *run) directSockets(pod string) (all sockets) {
	for _, runner := range r.namespace.node.PodProcesses(pod, runnerCommand) {
		all = append(all, connectionsOf(runner)...)
	}
	return all
}

// followPods notes which pods have been spares, and how those with work are reached.
func (r *run) followPods(ctx context.Context) {
	for pause(ctx, time.Second) {
		spares, _ := r.namespace.sparePods(ctx) // The API server may be down.
		r.history.locked(func() {
			for _, pod := range spares {
				r.history.spares[pod] = true
			}
		})
		if running := r.history.running(); len(running) > 0 {
			pod := running[len(running)-1].pod
			sockets, ends := r.directSockets(pod), r.namespace.node.PodProcesses(pod, attachCommand)
			sockets.close()
			r.history.locked(func() {
				if len(sockets) > 0 {
					r.history.direct[pod] = true
				} else if len(ends) > 0 {
					r.history.exec[pod] = true
				}
			})
		}
	}
}
