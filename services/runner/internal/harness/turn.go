// Package harness hands turns to an HTTP harness, and stops them.
package harness

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/lullwake/lullwake/internal/retry"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/services/runner/internal/clock"
	"github.com/lullwake/lullwake/services/runner/internal/daemon"
)

// PortVariable tells a harness where to listen.
const PortVariable = "PORT"

const (
	longestPoll = 50 * time.Millisecond
	// stopPatience is how long a harness that agrees to stop a turn has to end it.
	stopPatience = 5 * time.Second
	// drainPatience is how long other turns may put off the restart that stops one.
	drainPatience = 30 * time.Second
	// deathPatience is how long after its connection a harness may die and be named as the cause.
	deathPatience = 3 * time.Second
	// lingerTime is how long a harness may go on with an exchange that no longer matters.
	lingerTime = 10 * time.Second
)

// Turn is one event on its way through a harness.
type Turn struct {
	Daemon       *daemon.Daemon
	Clock        *clock.Clock
	Path         string
	Header       http.Header
	ReadyTimeout time.Duration
	// Event is what to deliver, and Cancel the event that asks for it to be stopped.
	Event, Cancel []byte
	// Sending is called just before the event is sent. It returns where turn.done's data arrives.
	Sending func() <-chan []byte
	// Interrupted gives the outcome once the turn's context has ended.
	Interrupted func() wire.Outcome

	run      *daemon.Run
	answered <-chan response
	done     <-chan []byte
}

// Take delivers the event at most once, and returns when the harness is no longer at work on it.
func (t *Turn) Take(ctx context.Context) wire.Outcome {
	conn, err := t.connect(ctx)
	if err != nil && ctx.Err() != nil {
		return t.Interrupted()
	} else if err != nil {
		return t.withLog(wire.Failed, "harness_not_ready", err.Error())
	}
	t.done = t.Sending()
	t.answered = exchange(conn, http.MethodPost, t.Path, t.Header, t.Event)
	// A harness may send turn.done first, and must not be hung up on before its 202.
	defer func() { _ = conn.SetDeadline(time.Now().Add(lingerTime)) }()

	o, ended := t.await(ctx)
	if ended && (o.Outcome != wire.Lost || ctx.Err() == nil) {
		t.run.Release()
		return o
	}
	o = t.Interrupted()
	if o.Outcome == wire.Lost {
		t.run.Release() // The runner is stopping, and kills everything.
	} else if err := t.stop(); err != nil {
		o.Message += ", but " + err.Error()
	}
	return o
}

// connect waits for the harness to listen. The time in which an outdated one finishes its other
// turns does not count.
func (t *Turn) connect(ctx context.Context) (net.Conn, error) {
	deadline := t.Clock.Now().Add(t.ReadyTimeout)
	where := "$" + PortVariable
	for pauses := retry.Doubling(time.Millisecond, longestPoll); ctx.Err() == nil; t.Clock.Sleep(ctx, pauses.NextBackOff()) {
		run, draining := t.Daemon.Use()
		if run != nil {
			where = addressOf(run) + " ($" + PortVariable + ")"
			conn, err := (&net.Dialer{Timeout: t.ReadyTimeout}).DialContext(ctx, "tcp4", addressOf(run))
			if err == nil {
				t.run = run
				return conn, nil
			}
			run.Release()
		}
		if draining {
			deadline = t.Clock.Now().Add(t.ReadyTimeout)
		} else if t.Clock.Now().After(deadline) {
			return nil, fmt.Errorf("the harness did not listen on %s within %s, so the turn was not delivered", where, t.ReadyTimeout)
		}
	}
	return nil, ctx.Err()
}

func addressOf(run *daemon.Run) string { return "127.0.0.1:" + run.Spec.Env[PortVariable] }

// await waits for the turn to end, or ctx. It may be called again if ctx came first.
func (t *Turn) await(ctx context.Context) (o wire.Outcome, ended bool) {
	var broken <-chan time.Time
	for dead, cause := t.run.Ended(), error(nil); ; {
		select {
		case <-ctx.Done():
			return wire.Outcome{}, false
		case data := <-t.done:
			return replied(data), true
		case r := <-t.answered:
			t.answered = nil
			if r.err == nil && r.status != http.StatusAccepted {
				return r.outcome(), true
			}
			if dead == nil {
				return t.died(), true
			}
			if cause = r.err; cause != nil {
				broken = time.After(deathPatience)
			}
		case <-dead:
			if t.answered == nil {
				return t.died(), true
			}
			// It may have answered with its last breath.
			dead, broken = nil, time.After(deathPatience)
		case <-broken:
			if dead == nil {
				return t.died(), true
			}
			return t.withLog(wire.Lost, "no_answer", fmt.Sprintf("the harness took the turn and gave no whole answer: %.200v", cause)), true
		}
	}
}

func (t *Turn) died() wire.Outcome {
	select {
	case data := <-t.done:
		return replied(data)
	default:
	}
	if t.run.Killed {
		return wire.Outcome{Outcome: wire.Lost, Reason: "harness_restarted", Message: "the harness was restarted, because it would not stop another turn"}
	}
	return t.withLog(wire.Lost, "harness_died", "the harness died during the turn")
}

// stop asks the harness to end the turn, and has it restarted if it does not. It gives up the run.
func (t *Turn) stop() error {
	defer t.run.Rouse()()
	ctx, cancel := context.WithTimeout(context.Background(), stopPatience)
	defer cancel()
	go func() {
		if !t.askToStop(ctx) {
			cancel()
		}
	}()
	if t.endsWithin(ctx) {
		t.run.Release()
		return nil
	}
	pardon := t.run.Condemn()
	drain, cancel := context.WithTimeout(context.Background(), drainPatience)
	defer cancel()
	if t.endsWithin(drain) {
		pardon()
		return nil
	}
	t.run.Kill()
	<-t.run.Ended()
	return t.run.Survivors
}

// endsWithin reports whether the harness itself ends the turn. It returns early if the run ends.
func (t *Turn) endsWithin(ctx context.Context) bool {
	for {
		select {
		case <-t.done:
			return true
		case r := <-t.answered:
			// A broken connection does not show that the work has stopped.
			if t.answered = nil; r.err == nil && r.status != http.StatusAccepted {
				return true
			}
		case <-t.run.Ended():
			return false
		case <-ctx.Done():
			return false
		}
	}
}

// askToStop uses DELETE, so that a harness which knows nothing of this does not take it for a turn.
func (t *Turn) askToStop(ctx context.Context) (agreed bool) {
	conn, err := (&net.Dialer{}).DialContext(ctx, "tcp4", addressOf(t.run))
	if err != nil {
		return false
	}
	_ = conn.SetDeadline(time.Now().Add(stopPatience))
	r := <-exchange(conn, http.MethodDelete, t.Path, nil, t.Cancel)
	return r.err == nil && r.status < http.StatusMultipleChoices
}

func (t *Turn) withLog(outcome, reason, message string) wire.Outcome {
	if end := t.Daemon.LogEnd(); end != "" {
		message += "; its log ends:\n" + end
	}
	return wire.Outcome{Outcome: outcome, Reason: reason, Message: wire.Failf(reason, "%s", message).Message}
}

func (r response) outcome() wire.Outcome {
	switch r.status {
	case http.StatusOK:
		return replied(r.body)
	case http.StatusNoContent:
		return wire.Outcome{Outcome: wire.OK}
	}
	f := wire.Failf("harness_error", "the harness answered %d %s", r.status, http.StatusText(r.status))
	if said := bytes.TrimSpace(r.body); len(said) > 0 {
		f = wire.Failf(f.Reason, "%s: %.1000s", f.Message, said)
	}
	return wire.Outcome{Outcome: wire.Failed, Reason: f.Reason, Message: f.Message}
}

func replied(body []byte) wire.Outcome {
	reply, err := Reply(body)
	if err != nil {
		return wire.Outcome{Outcome: wire.Failed, Reason: "too_large", Message: "the turn ended, but " + err.Error()}
	}
	return wire.Outcome{Outcome: wire.OK, Reply: reply}
}

var errLongReply = fmt.Errorf("its reply is over the limit of %d bytes as JSON; put it in a file", wire.MaxReply)

// Reply returns body itself if it is JSON that a result can hold, and else as a JSON string. It
// fails only if that is too large.
func Reply(body []byte) ([]byte, error) {
	if len(body) == 0 {
		return nil, nil
	}
	if wire.CheckReply(body) == nil {
		return bytes.TrimSpace(body), nil
	}
	text, _ := json.Marshal(string(body)) // A string always can be.
	if len(text) > wire.MaxReply {
		return nil, errLongReply
	}
	return text, nil
}
