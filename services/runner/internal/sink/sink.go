// Package sink is $K_SINK: where anything in a sandbox posts CloudEvents.
package sink

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"golang.org/x/time/rate"

	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

// Variable names the sink's URL in the environment.
const Variable = "K_SINK"

const (
	// patience is how long an event waits for the outbox.
	patience = 10 * time.Second
	// maxAtOnce bounds the memory that events take while they wait.
	maxAtOnce = 8
)

// Outbox is where events go. An error that is not a [*Refusal] asks the sender to try again.
type Outbox interface {
	// Emit stores e, whose structured form is encoded. from is what [Sink.URL] was given.
	Emit(ctx context.Context, from string, e event.Event, encoded []byte) error
	// EndTurn takes a turn.done.
	EndTurn(ctx context.Context, e event.Event) error
}

// Refusal is why an event was not taken, as problem+json.
type Refusal struct {
	Status int    `json:"status"`
	Title  string `json:"title"`
	Detail string `json:"detail"`
}

func (r *Refusal) Error() string { return r.Detail }

// Refuse returns a Refusal with the given HTTP status.
func Refuse(status int, format string, args ...any) *Refusal {
	return &Refusal{Status: status, Title: http.StatusText(status), Detail: fmt.Sprintf(format, args...)}
}

// Sink is a server on loopback. Its URL holds a secret, since other sandboxes may share the host.
type Sink struct {
	outbox  Outbox
	server  http.Server
	address *net.TCPAddr
	secret  string
	slots   chan struct{}
	limits  atomic.Pointer[limits]
}

type limits struct {
	size int64
	rate *rate.Limiter
}

// Listen starts a sink. Events that are waiting when ctx ends are refused.
func Listen(ctx context.Context, outbox Outbox) (*Sink, error) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, fmt.Errorf("listen for the sink: %w", err)
	}
	s := &Sink{outbox: outbox, address: listener.Addr().(*net.TCPAddr), secret: rand.Text(), slots: make(chan struct{}, maxAtOnce)}
	s.SetLimits(0, 0)
	s.server = http.Server{
		Handler:        http.HandlerFunc(s.serve),
		BaseContext:    func(net.Listener) context.Context { return ctx },
		ReadTimeout:    3 * patience,
		IdleTimeout:    -1, // A frozen sender would not see its connection close before it used it.
		MaxHeaderBytes: 4 * events.MaxAttributes * events.MaxAttributeSize,
	}
	go func() { _ = s.server.Serve(listener) }()
	return s, nil
}

// Close stops listening, and hangs up.
func (s *Sink) Close() error { return s.server.Close() }

// Port is the port that it listens on.
func (s *Sink) Port() int { return s.address.Port }

// URL returns the sink's address for one sender, so that its events can be told from others'.
func (s *Sink) URL(from string) string {
	return strings.TrimSuffix("http://"+s.address.String()+"/"+s.secret+"/"+from, "/")
}

// SetLimits sets the largest event, and how many are taken each second. Zero is as much as can be.
func (s *Sink) SetLimits(size int64, perSecond int) {
	l := &limits{size: min(cmp.Or(size, wire.MaxEvent), wire.MaxEvent), rate: rate.NewLimiter(rate.Inf, 0)}
	if old := s.limits.Load(); old != nil && old.rate.Burst() == perSecond {
		l.rate = old.rate
	} else if perSecond > 0 {
		l.rate = rate.NewLimiter(rate.Limit(perSecond), perSecond)
	}
	s.limits.Store(l)
}

func (s *Sink) serve(w http.ResponseWriter, r *http.Request) {
	err := s.take(w, r)
	if err == nil {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	refusal, ok := errors.AsType[*Refusal](err)
	if !ok {
		refusal = Refuse(http.StatusServiceUnavailable, "the event was not taken: %v", err)
	}
	switch refusal.Status {
	case http.StatusMethodNotAllowed:
		w.Header().Set("Allow", http.MethodPost)
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(refusal.Status)
	_ = json.NewEncoder(w).Encode(refusal)
}

func (s *Sink) take(w http.ResponseWriter, r *http.Request) error {
	secret, from, _ := strings.Cut(strings.Trim(r.URL.Path, "/"), "/")
	if subtle.ConstantTimeCompare([]byte(secret), []byte(s.secret)) != 1 {
		return Refuse(http.StatusNotFound, "post to the whole of $%s, with its path", Variable)
	}
	if r.Method != http.MethodPost {
		return Refuse(http.StatusMethodNotAllowed, "an event must be sent with POST")
	}
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	select {
	case s.slots <- struct{}{}:
		defer func() { <-s.slots }()
	case <-ctx.Done():
		return errors.New("too many others are waiting")
	}
	l := s.limits.Load()
	e, encoded, err := read(w, r, l.size)
	switch {
	case err != nil:
		return err
	case e.Type() == events.TypeTurnDone:
		// It is not counted: there is one for each turn, and a turn must be able to end.
		return s.outbox.EndTurn(ctx, e)
	}
	if err := checkType(e); err != nil {
		return err
	}
	if !l.rate.Allow() {
		return Refuse(http.StatusTooManyRequests, "the profile's eventRate allows %d events a second", l.rate.Burst())
	}
	return s.outbox.Emit(ctx, from, e, encoded)
}

func read(w http.ResponseWriter, r *http.Request, limit int64) (e event.Event, encoded []byte, err error) {
	tooLarge := Refuse(http.StatusRequestEntityTooLarge, "an event may have at most %d bytes as structured JSON; put large data in a file", limit)
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return e, nil, tooLarge
	}
	if err == nil {
		e, err = events.Decode(r.Header, body)
	}
	if err == nil {
		encoded, err = events.Encode(e)
	}
	if err != nil {
		return e, nil, Refuse(http.StatusBadRequest, "this is not a CloudEvent: %v", err)
	}
	if int64(len(encoded)) > limit {
		return e, nil, tooLarge
	}
	return e, encoded, nil
}

// OwnTypes returns those of Lullwake's types that an agent may send.
func OwnTypes() []string {
	types := slices.DeleteFunc(events.Types(), func(t string) bool { return !events.TraitsOf(t).FromAgent })
	return append(types, events.TypeTurnDone)
}

func checkType(e event.Event) error {
	if events.TraitsOf(e.Type()).FromAgent {
		if refusal := events.Parse(e).Refusal; refusal != nil {
			return Refuse(http.StatusBadRequest, "%s", refusal.Message)
		}
	} else if strings.HasPrefix(e.Type(), events.TypePrefix) {
		return Refuse(http.StatusForbidden, "an agent may not send %q: of the types that start with %s it may send %s",
			e.Type(), events.TypePrefix, strings.ReplaceAll(strings.Join(OwnTypes(), ", "), events.TypePrefix, ""))
	}
	return nil
}
