package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
)

const (
	inStream      = "LULLWAKE_IN"
	controlStream = "LULLWAKE_CTL"
	outStream     = "LULLWAKE_OUT"
	deadStream    = "LULLWAKE_DEAD"
	recordStream  = "KV_LULLWAKE_SESSIONS"
	ledgerStream  = "KV_LULLWAKE_LEDGER"
	quotaStream   = "KV_LULLWAKE_QUOTA"
)

// followOutput records results, states and dead letters until ctx ends.
func (r *run) followOutput(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return r.followSubject(ctx, outStream, "lullwake.out.*.*.result", r.history.addResult) })
	group.Go(func() error { return r.followSubject(ctx, outStream, "lullwake.out.*.*.state", r.history.addState) })
	group.Go(func() error { return r.followSubject(ctx, deadStream, "lullwake.dead.>", r.history.addDeadLetter) })
	return group.Wait()
}

// followSubject asks for one message after another. A consumer would have failovers of its own,
// and would be among the leftovers.
func (r *run) followSubject(ctx context.Context, name, subject string, add func(*jetstream.RawStreamMsg) error) error {
	var stream jetstream.Stream
	err := retry(ctx, func(ctx context.Context) (err error) {
		stream, err = r.js.Stream(ctx, name)
		return err
	})
	for next := uint64(1); err == nil; {
		var msg *jetstream.RawStreamMsg
		err = retry(ctx, func(ctx context.Context) (err error) {
			msg, err = stream.GetMsg(ctx, next, jetstream.WithGetMsgSubject(subject))
			return err
		})
		if err == nil {
			next = msg.Sequence + 1
			r.history.locked(func() { err = add(msg) })
		}
	}
	return errors.Join(context.Cause(ctx), fmt.Errorf("follow %s: %w", subject, err))
}

func (h *history) addResult(msg *jetstream.RawStreamMsg) error {
	var e struct {
		CausationID string
		Data        result
	}
	if err := json.Unmarshal(msg.Data, &e); err != nil {
		return err
	}
	h.addAnswer(e.CausationID, msg, e.Data)
	return nil
}

// addDeadLetter relies on garbage being nothing but its id.
func (h *history) addDeadLetter(msg *jetstream.RawStreamMsg) error {
	h.addAnswer(string(msg.Data), msg, result{Outcome: outcomeDead})
	return nil
}

func (h *history) addAnswer(id string, msg *jetstream.RawStreamMsg, r result) {
	if e := h.events[id]; e != nil && e.session.name == sessionOf(msg) {
		e.answers = append(e.answers, answer{msg.Time, r})
	} else {
		h.strays = append(h.strays, fmt.Sprintf("%s on %s", msg.Data, msg.Subject))
	}
}

func (h *history) addState(msg *jetstream.RawStreamMsg) error {
	i := slices.IndexFunc(h.sessions, func(s *session) bool { return s.name == sessionOf(msg) })
	if i < 0 {
		h.strays = append(h.strays, fmt.Sprintf("%s on %s", msg.Data, msg.Subject))
		return nil
	}
	e := struct{ Data stateChange }{stateChange{at: msg.Time}}
	err := json.Unmarshal(msg.Data, &e)
	h.sessions[i].states = append(h.sessions[i].states, e.Data)
	return err
}

func sessionOf(msg *jetstream.RawStreamMsg) string {
	_, rest, _ := strings.Cut(msg.Subject, "."+tenant+".")
	name, _, _ := strings.Cut(rest, ".")
	return name
}
