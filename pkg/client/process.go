package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/google/uuid"

	"github.com/lullwake/lullwake/internal/readahead"
	"github.com/lullwake/lullwake/pkg/events"
)

// minPiece is the least to which input is cut when a session refuses more.
const minPiece = 1 << 10

// lacksRoom are the reasons for which a smaller piece of input may be taken.
var lacksRoom = []string{events.ReasonTooLarge, events.ReasonQuota, "disk_full"}

// Processes lists what the session's runner has started and still runs. It thaws a dozer, and
// starts no sandbox. A list that is too long for an event is truncated.
func (s *Session) Processes(ctx context.Context) (processes []events.Process, truncated bool, err error) {
	result, err := s.succeed(ctx, &events.ProcessList{})
	return result.Processes, result.Truncated != nil && *result.Truncated, err
}

// Process waits for a command to start, and describes it. The error is [ErrEnded] if it is too late.
func (w *Work) Process(ctx context.Context) (events.Process, error) {
	result, err := w.session.succeed(ctx, &events.ProcessList{ID: w.ID(), Source: w.Source(), Digest: w.digest})
	switch {
	case err != nil:
		return events.Process{}, err
	case len(result.Processes) == 0:
		return events.Process{}, ErrEnded
	}
	return result.Processes[0], nil
}

// Signal sends a signal such as INT to a command's process group, once that has started.
func (w *Work) Signal(ctx context.Context, name string) error {
	_, err := w.session.succeed(ctx, &events.ProcessSignal{ID: w.ID(), Source: w.Source(), Digest: w.digest, Signal: name})
	return err
}

// Input writes to a command that has StdinOpen or a TTY, closes its input, or resizes its terminal.
// It returns once all is written. The request's ID, Source and Digest are ignored.
func (w *Work) Input(ctx context.Context, request events.ProcessInput) error {
	request.ID, request.Source, request.Digest = w.ID(), w.Source(), w.digest
	_, err := w.session.succeed(ctx, &request)
	return err
}

// Feed passes on input as it comes, in constant memory, and at its end closes the command's. It must
// be the command's only writer, but may be repeated from the start: no byte is written twice.
//
// The error is [ErrEnded] or [ErrInputClosed] if the command took no more. After any other it
// still waits for the rest, so feed it again or cancel it.
func (w *Work) Feed(ctx context.Context, input io.Reader) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ahead := readahead.New(ctx, input)
	for offset, limit := int64(0), readahead.MaxPeek; ; {
		pending, err := ahead.Peek(ctx, 1)
		if err != nil && !errors.Is(err, io.EOF) {
			return fmt.Errorf("read the input: %w", err)
		}
		piece := pending[:min(len(pending), limit)]
		last := err != nil && len(piece) == len(pending)
		err = w.feedPiece(ctx, piece, events.ProcessInput{Offset: new(offset), Close: last})
		if refusal, is := errors.AsType[*ResultError](err); is && len(piece) > minPiece && slices.Contains(lacksRoom, refusal.Result.Reason) {
			limit = len(piece) / 2
			continue
		}
		if err != nil || last {
			return err
		}
		ahead.Discard(len(piece))
		offset += int64(len(piece))
	}
}

func (w *Work) feedPiece(ctx context.Context, piece []byte, request events.ProcessInput) (err error) {
	if request.Content, err = w.session.carry(ctx, bytes.NewReader(piece), uuid.NewString(), ""); err != nil {
		return err
	}
	if request.Object != nil {
		// If the input is still waiting it then fails, and its offset keeps what follows from being written.
		defer w.session.client.objects().Delete(ctx, request.Object.Name)
	}
	return w.Input(ctx, request)
}

// succeed is [Session.Do] for which an outcome other than ok is an error.
func (s *Session) succeed(ctx context.Context, request events.Request) (Result, error) {
	result, err := s.Do(ctx, request)
	if err != nil {
		return result, err
	}
	return result, result.Err()
}
