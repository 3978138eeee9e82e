package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/google/uuid"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.opentelemetry.io/otel/propagation"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/internal/blob"
	"github.com/lullwake/lullwake/pkg/events"
)

// Session is a handle on one session. It holds no resources and is safe for concurrent use.
type Session struct {
	client  *Client
	address events.Address
	// confined is set by [Session.Confined].
	confined bool
	// openedAt is set by [Session.Pinned].
	openedAt time.Time
	// lacks is set by [Session.Limited].
	lacks events.Scopes
	// impatient and passive are set by [Session.Impatient] and [Session.Passive].
	impatient, passive bool
}

// Address names the session.
func (s *Session) Address() events.Address { return s.address }

// Result is how a piece of work ended. Work that failed or was rejected still has a Result and
// no error; see [Result.Err].
type Result struct {
	events.Result
	// Event is the CloudEvent that carried it.
	Event event.Event `json:"-"`
}

// Err is nil if the outcome is ok, and a [*ResultError] if not.
func (r Result) Err() error {
	if r.Outcome == events.OutcomeOK {
		return nil
	}
	return &ResultError{Result: r.Result}
}

// ReplyText is the agent's reply to a turn: the string if it is one, and otherwise its JSON.
func (r Result) ReplyText() string {
	var text string
	if json.Unmarshal(r.Reply, &text) != nil {
		return string(r.Reply)
	}
	return text
}

// Run runs a line with sh -c. The result holds the last 16 KiB of each output stream.
func (s *Session) Run(ctx context.Context, line string) (Result, error) {
	return s.Do(ctx, &events.Exec{Command: events.Command{Line: line}})
}

// Exec runs a command and copies its exact output as it comes. Either writer may be nil.
func (s *Session) Exec(ctx context.Context, command *events.Exec, stdout, stderr io.Writer) (Result, error) {
	work, err := s.Start(ctx, command)
	if err != nil {
		return Result{}, err
	}
	return work.Stream(ctx, Output{Stdout: stdout, Stderr: stderr})
}

// Prompt gives the session's agent a turn, with data as the event's JSON, and waits for its reply.
// To follow the turn as it runs, use [Session.Start] with an [events.Prompt], and [Work.Stream].
func (s *Session) Prompt(ctx context.Context, data any) (Result, error) {
	encoded, err := json.Marshal(data)
	if err != nil {
		return Result{}, fmt.Errorf("encode the prompt: %w", err)
	}
	return s.Do(ctx, &events.Prompt{Data: encoded})
}

// Do sends any request, such as [events.FileEdit] or [events.SessionClose], and waits for its result.
func (s *Session) Do(ctx context.Context, request events.Request) (Result, error) {
	return s.doAs(ctx, uuid.NewString(), "", request)
}

// doAs is Do under a given id, and with a profile unless that is empty.
func (s *Session) doAs(ctx context.Context, id, profile string, request events.Request) (Result, error) {
	e, err := events.New(s.client.source, id, request)
	if err != nil {
		return Result{}, err
	}
	if profile != "" {
		e.SetExtension("profile", profile)
	}
	work, err := s.Send(ctx, e)
	if err != nil {
		return Result{}, err
	}
	result, err := work.Wait(ctx)
	if err != nil && ctx.Err() != nil && s.givesUpOn(request.Type()) {
		work.Abandon(ctx)
	}
	return result, err
}

// Start is [Session.Send] for a request, under the client's source and a new id.
func (s *Session) Start(ctx context.Context, request events.Request) (*Work, error) {
	e, err := events.New(s.client.source, uuid.NewString(), request)
	if err != nil {
		return nil, err
	}
	return s.Send(ctx, e)
}

// Send returns once the event is stored. The caller must wait for the work or close it. An event
// that the session has seen before is not run again, and its output and result are read as if it were.
func (s *Session) Send(ctx context.Context, e event.Event) (*Work, error) {
	if err := s.address.Validate(); err != nil {
		return nil, err
	}
	body, err := events.Encode(s.limit(s.confine(s.pin(s.qualify(ctx, withTrace(ctx, e))))))
	if err != nil {
		return nil, err
	}
	// Read it as the session will: a dead letter would never be answered.
	if e, err = events.Decode(nil, body); err != nil {
		return nil, fmt.Errorf("invalid event: %w", err)
	}
	input := events.Parse(e)
	if err := s.scopes().Permit(input); err != nil {
		return nil, err
	}

	work := &Work{session: s, name: api.Work{Source: e.Source(), ID: e.ID()}, digest: input.Cause.Digest}
	// Listening first saves a round trip: the server sees the subscription before the event.
	in, err := s.client.listen(s.address, work.name)
	if err != nil {
		return nil, err
	}
	work.inbox.Store(in)
	work.sequence, err = s.publish(ctx, s.address.InSubject(), body)
	if errors.Is(err, ErrInputFull) && events.Overtakes(input.Request) {
		work.sequence, err = s.publish(ctx, s.address.ControlSubject(), body)
	}
	if err != nil {
		work.Close()
		return nil, err
	}
	return work, nil
}

// Attach returns to work that was sent earlier, by anyone. It sends nothing, and waiting for an
// event that was never sent lasts until the context ends.
func (s *Session) Attach(source, id string) *Work {
	return &Work{session: s, name: api.Work{Source: source, ID: id}}
}

const codeMessageTooLarge jetstream.ErrorCode = 10054

func (s *Session) publish(ctx context.Context, subject string, body []byte) (sequence uint64, err error) {
	// No Nats-Msg-Id: it is stream-wide, and the session drops repeats by itself.
	err = s.client.retry(ctx, subject, attemptTimeout, func(ctx context.Context) error {
		m, err := s.client.message(ctx, subject, body)
		if err != nil {
			return err
		}
		if m.Header.Set("Content-Type", events.ContentType); subject == s.address.InSubject() {
			api.AddCopy(m.Header, body)
		}
		ack, err := s.client.js.PublishMsg(ctx, m, jetstream.WithRetryAttempts(0))
		if err == nil {
			sequence = ack.Sequence
		}
		return err
	})
	refusal, _ := errors.AsType[*jetstream.APIError](err)
	switch {
	case errors.Is(err, nats.ErrMaxPayload), refusal != nil && refusal.ErrorCode == codeMessageTooLarge:
		return 0, fmt.Errorf("%w: it has %d bytes and the server takes %d", ErrTooLarge, len(body), s.client.MaxEventSize())
	case blob.Full(err):
		return 0, fmt.Errorf("%w: %s: the tenant's waiting events have used their part of its storage budget", ErrInputFull, refusal.Description)
	case streamFull(err):
		return 0, fmt.Errorf("%w: %s", ErrInputFull, refusal.Description)
	}
	return sequence, err
}

// withTrace gives an event the trace context of ctx, unless it has its own.
func withTrace(ctx context.Context, e event.Event) event.Event {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	if len(carrier) == 0 || e.Context == nil || e.Extensions()["traceparent"] != nil {
		return e
	}
	e.Context = e.Context.Clone()
	for name, value := range carrier {
		e.SetExtension(name, value)
	}
	return e
}
