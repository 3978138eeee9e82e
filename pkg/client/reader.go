package client

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/internal/retry"
	"github.com/lullwake/lullwake/pkg/events"
)

// Silence may hide a loss, so a reader checks the stored stream after it, less and less often.
const (
	minQuiet = 2 * time.Second
	maxQuiet = 16 * time.Second
)

// A reader merges two views of one piece of work. Live answers are quick but may have gaps;
// stored ones have a gap only where output has expired. Offsets remove the overlap.
type reader struct {
	work           *Work
	stdout, stderr sink
	onEvent        func(event.Event) error
	result         *Result
	// rejection is held back, when the attempt is unknown, in case a later attempt is stored too.
	rejection *Result
	cursor    uint64
	buffer    []byte
	// taking is the output that is being written, and sequence that of the last stored event.
	taking   api.Answer
	sequence uint64
	// changes is the index of a watch's next event.
	changes int64
	// joined says that the reading did not begin at the start, so a gap is no loss.
	joined bool
	// behind says that the stored stream may hold something that no replay has been asked for.
	behind bool
	// replay is the one under way. final says that the result was known before it was asked for, so
	// all output was stored by then.
	replay <-chan replayed
	final  bool
}

// A sink is how far one output stream has been written.
type sink struct {
	to      io.Writer
	offset  int64
	expired int64
}

func newReader(w *Work, out Output, late bool) *reader {
	return &reader{
		work:    w,
		stdout:  sink{to: out.Stdout, offset: out.StdoutOffset},
		stderr:  sink{to: out.Stderr, offset: out.StderrOffset},
		onEvent: out.Events,
		behind:  late,
		cursor:  out.After,
		joined:  out.After > 0,
	}
}

func (r *reader) read(ctx context.Context, in *inbox) (Result, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	patience := retry.Doubling(minQuiet, maxQuiet)
	wait := patience.NextBackOff()
	quiet := time.NewTimer(wait)
	defer quiet.Stop()

	// One replay at a time runs beside the live answers, which so never wait for ingest.
	for !r.complete() {
		r.catchUp(ctx)
		var err error
		select {
		case <-ctx.Done():
			err = ctx.Err()
		case <-in.ready:
			err = r.takeLive(in)
			patience.Reset()
			wait = patience.NextBackOff()
		case reply := <-r.replay:
			err = r.takeReply(ctx, reply)
		case <-quiet.C:
			r.behind = true
			wait = patience.NextBackOff()
		}
		if err != nil {
			return Result{}, err
		}
		quiet.Reset(wait)
	}
	return *r.result, r.expiry()
}

func (r *reader) expiry() error {
	if expired := r.stdout.expired + r.stderr.expired; expired > 0 && !r.joined {
		return fmt.Errorf("%w: %d bytes are no longer stored", ErrOutputExpired, expired)
	}
	return nil
}

func (r *reader) complete() bool {
	return r.result != nil && r.stdout.has(r.result.StdoutBytes) && r.stderr.has(r.result.StderrBytes)
}

// catchUp starts a replay if one is due, and reports whether one is under way.
func (r *reader) catchUp(ctx context.Context) bool {
	if r.replay == nil && (r.behind || r.result != nil) {
		r.startReplay(ctx)
	}
	return r.replay != nil
}

func (r *reader) startReplay(ctx context.Context) {
	request := api.ReplayRequest{After: r.cursor, Work: &r.work.name}
	if r.stdout.to == nil && r.stderr.to == nil && r.onEvent == nil {
		request.Kind = events.KindResult
	}
	r.behind, r.final, r.replay = false, r.result != nil, r.work.session.startReplay(ctx, request)
}

func (r *reader) takeLive(in *inbox) error {
	answers, missed := in.take()
	r.behind = r.behind || missed
	for _, answer := range answers {
		// An agent chooses its events' ids, so only their place in the stream tells them apart
		// and shows that none is missing. A rejection has none before it, and may not be replayed.
		if r.onEvent != nil && !isRejection(answer) {
			r.behind = true
		} else if err := r.take(answer, false); err != nil {
			return err
		}
	}
	return nil
}

func isRejection(answer api.Answer) bool {
	var result events.Result
	return answer.Type() == events.TypeResult && json.Unmarshal(answer.Data(), &result) == nil && result.Outcome == events.OutcomeRejected
}

func (r *reader) takeReply(ctx context.Context, reply replayed) error {
	if reply.err != nil {
		return reply.err
	}
	if r.cursor, r.replay = reply.page.Next, nil; reply.page.More {
		// The next page comes while this one is written.
		r.startReplay(ctx)
	}
	return r.takeStored(reply.page)
}

func (r *reader) takeStored(page api.ReplayPage) error {
	for _, stored := range page.Events {
		answer, err := api.DecodeAnswer(nil, stored.Event)
		if err != nil {
			return fmt.Errorf("stored event %d: %w", stored.Sequence, err)
		}
		r.sequence = stored.Sequence
		if err := r.take(answer, true); err != nil {
			return err
		}
	}
	if page.Settled != nil {
		result, err := api.DecodeAnswer(nil, page.Settled)
		if err == nil {
			err = r.take(result, true)
		}
		if err != nil {
			return fmt.Errorf("the work's result: %w", err)
		}
	}
	switch {
	case page.More:
	case r.final:
		r.stdout.skipTo(r.result.StdoutBytes)
		r.stderr.skipTo(r.result.StderrBytes)
	case r.result == nil:
		r.result = r.rejection
	}
	return nil
}

func (r *reader) take(answer api.Answer, stored bool) error {
	var shown bool
	if answer.Event, shown = r.work.session.scopes().Redact(answer.Event); !shown {
		return nil
	}
	cause := events.CauseOf(answer.Event)
	switch answer.Type() {
	case events.TypeOutput:
		if !r.work.answeredBy(cause, nil) {
			return nil
		}
		r.rejection = nil
		return r.takeOutput(answer, stored)
	case events.TypeResult:
		result := Result{Event: answer.Event}
		if err := json.Unmarshal(answer.Data(), &result.Result); err != nil {
			return fmt.Errorf("read result %s: %w", answer.ID(), err)
		}
		switch {
		case r.result != nil || !r.work.answeredBy(cause, &result.Result):
		case r.work.digest == "" && result.Outcome == events.OutcomeRejected:
			r.rejection = &result
			r.behind = r.behind || !stored
		default:
			r.result = &result
		}
	default:
		if r.onEvent != nil && r.result == nil && (cause.Digest == "" || r.work.answeredBy(cause, nil)) {
			r.rejection = nil
			return r.takeEvent(answer.Event)
		}
	}
	return nil
}

func (r *reader) takeOutput(answer api.Answer, stored bool) error {
	if r.stdout.to == nil && r.stderr.to == nil {
		return nil
	}
	output, written, err := answer.Output(r.buffer)
	if err != nil {
		return fmt.Errorf("read output %s: %w", answer.ID(), err)
	}
	r.taking, r.buffer = answer, written
	s := &r.stdout
	if output.Stream == events.Stderr {
		s = &r.stderr
	} else if output.Stream != events.Stdout {
		return nil
	}
	if stored {
		s.skipTo(output.Offset)
	}
	if !s.has(output.Offset) {
		r.behind = true
		return nil
	}
	return s.write(output.Offset, written)
}

// has reports whether nothing before offset is still to be written.
func (s *sink) has(offset int64) bool { return s.to == nil || s.offset >= offset }

// skipTo gives up on the bytes before offset.
func (s *sink) skipTo(offset int64) {
	if !s.has(offset) {
		s.expired += offset - s.offset
		s.offset = offset
	}
}

func (s *sink) write(offset int64, b []byte) error {
	if s.has(offset + int64(len(b))) {
		return nil
	}
	n, err := s.to.Write(b[s.offset-offset:])
	s.offset += int64(n)
	return err
}
