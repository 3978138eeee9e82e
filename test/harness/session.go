package harness

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
)

// Source is the source of the events that a Session makes.
const Source = "test"

// attemptTimeout bounds one request to NATS, whose reply a restart may have lost.
const attemptTimeout = 5 * time.Second

// Session probes one session as any producer could, with NATS and pkg/events alone.
// It reads answers from the stored stream, so it misses none while NATS is down.
type Session struct {
	events.Address

	t  testing.TB
	js jetstream.JetStream

	mu      sync.Mutex
	stream  jetstream.Stream
	next    uint64
	answers []Answer
	seen    map[string]Answer
	// statesPassed counts the states that AwaitState has gone past.
	statesPassed int
}

// Probe returns a probe of the session at address.
func Probe(t testing.TB, conn *nats.Conn, address events.Address) *Session {
	t.Helper()
	js, err := jetstream.New(conn)
	require.NoError(t, err)
	return &Session{Address: address, t: t, js: js, next: 1, seen: map[string]Answer{}}
}

// Session returns a probe of one of the default tenant's sessions.
func (s *Stack) Session(t testing.TB, name string) *Session {
	t.Helper()
	return Probe(t, s.Conn, events.Address{Tenant: "default", Session: name})
}

var notInNames = regexp.MustCompile(`[^A-Za-z0-9]+`)

// NewSession is Session with a fresh name, made from the test's.
func (s *Stack) NewSession(t testing.TB) *Session {
	t.Helper()
	return s.Session(t, fmt.Sprintf("%.60s-%.6s", notInNames.ReplaceAllString(t.Name(), "-"), rand.Text()))
}

// Run runs a shell command, requires that it succeeds, and returns its standard output.
func (s *Session) Run(command string) string {
	s.t.Helper()
	id := s.Exec(command)
	s.OK(id)
	return string(s.Output(id, events.Stdout))
}

// Exec sends a shell command and returns the event's id.
func (s *Session) Exec(command string) string {
	s.t.Helper()
	return s.Send(&events.Exec{Command: events.Command{Line: command}})
}

// Send sends a request under a new id, which it returns.
func (s *Session) Send(request events.Request) string {
	s.t.Helper()
	id := rand.Text()[:10]
	s.SendAs(id, request, nil)
	return id
}

// SendAs sends a request under the given id, with extension attributes such as profile.
func (s *Session) SendAs(id string, request events.Request, extensions map[string]string) {
	s.t.Helper()
	e, err := events.New(Source, id, request)
	require.NoError(s.t, err)
	for name, value := range extensions {
		e.SetExtension(name, value)
	}
	body, err := events.Encode(e)
	require.NoError(s.t, err)
	s.SendRaw(nil, body)
}

// SendRaw publishes any message to the session's input subject.
func (s *Session) SendRaw(header nats.Header, body []byte) {
	s.t.Helper()
	require.NoError(s.t, s.Publish(&nats.Msg{Subject: s.InSubject(), Header: header, Data: body}))
}

// Publish returns once a stream has stored or refused msg. It tries again while NATS is away.
func (s *Session) Publish(msg *nats.Msg) error {
	return retry(func(ctx context.Context) error {
		_, err := s.js.PublishMsg(ctx, msg)
		return err
	})
}

// retry repeats a request to JetStream until there is an answer or Patience runs out.
func retry(request func(context.Context) error) error {
	for deadline := time.Now().Add(Patience); ; time.Sleep(pollInterval) {
		ctx, cancel := context.WithTimeout(context.Background(), attemptTimeout)
		err := request(ctx)
		cancel()
		unanswered := errors.Is(err, context.DeadlineExceeded) || errors.Is(err, nats.ErrNoResponders) ||
			errors.Is(err, jetstream.ErrNoStreamResponse) || errors.Is(err, jetstream.ErrStreamNotFound) ||
			errors.Is(err, nats.ErrDisconnected)
		if !unanswered || time.Now().After(deadline) {
			return err
		}
	}
}

// Answers returns all that the session has emitted so far, in order. An event that was
// published twice must have had the same data both times, and is listed once unless it is a result.
func (s *Session) Answers() []Answer {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		var msg *jetstream.RawStreamMsg
		err := retry(func(ctx context.Context) (err error) {
			if s.stream == nil {
				if s.stream, err = s.js.Stream(ctx, events.OutStream); err != nil {
					return err
				}
			}
			msg, err = s.stream.GetMsg(ctx, s.next, jetstream.WithGetMsgSubject(s.OutFilter()))
			return err
		})
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return s.answers[:len(s.answers):len(s.answers)]
		}
		require.NoError(s.t, err, "read the output of %s", s.Address)
		s.next = msg.Sequence + 1
		s.record(msg)
	}
}

func (s *Session) record(msg *jetstream.RawStreamMsg) {
	s.t.Helper()
	answer := Answer{Sequence: msg.Sequence}
	var err error
	answer.Event, err = events.Decode(msg.Header, msg.Data)
	require.NoError(s.t, err, "%s holds %.500q", msg.Subject, msg.Data)
	answer.Cause = events.CauseOf(answer.Event)
	if first, repeated := s.seen[answer.Event.ID()]; repeated {
		require.JSONEq(s.t, string(first.Event.Data()), string(answer.Event.Data()), "two events have the id %s", answer.Event.ID())
		// A result is published again for each duplicate of its event, and tests count those.
		if answer.Result = first.Result; answer.Result != nil {
			s.answers = append(s.answers, answer)
		}
		return
	}
	require.NoError(s.t, answer.decode(), "%s holds %.500q", msg.Subject, msg.Data)
	s.seen[answer.Event.ID()] = answer
	s.answers = append(s.answers, answer)
}
