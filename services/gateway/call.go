package gateway

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"
	"go.opentelemetry.io/otel/propagation"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/auth"
	"github.com/lullwake/lullwake/services/gateway/internal/limit"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

const (
	// backendTimeout bounds a request to NATS or ingest, and so the outage that a client sits out.
	backendTimeout = 8 * time.Second
	maxWait        = time.Hour
	maxSmallBody   = 16 << 10
)

// call is one request, and what has been established about it.
type call struct {
	w     http.ResponseWriter
	r     *http.Request
	query url.Values

	// via, name and credential may be set before the call is admitted, which makes the actor of them.
	via              events.Via
	name, credential string
	actor            events.Actor
	// refused is set with the actor.
	refused func(error)
	// writeError, if set, answers in place of [problem.Write].
	writeError func(http.ResponseWriter, error)

	grant   auth.Grant
	client  *client.Client
	session *client.Session

	// progress tells a transfer that it has not stood still.
	progress func()
	cleanups []func()
}

// answer runs serve, and turns its error into the response.
func answer(w http.ResponseWriter, r *http.Request, serve func(*call) error) {
	began, paced := time.Now(), w.(*limit.Writer)
	c := &call{w: w, r: r.WithContext(propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header)))}
	defer func() {
		for _, cleanup := range slices.Backward(c.cleanups) {
			cleanup()
		}
	}()
	err := serve(c)
	begun, level := paced.Status != 0, zerolog.DebugLevel
	if err != nil && !begun {
		if c.refused != nil {
			c.refused(err)
		}
		if c.writeError == nil {
			c.writeError = problem.Write
		}
		c.writeError(w, c.explain(err))
		if isFault(paced.Status, c.via) && r.Context().Err() == nil {
			level = zerolog.WarnLevel
		}
	}
	// Not the path or query, which can hold a credential.
	zerolog.Ctx(r.Context()).WithLevel(level).Ctx(c.r.Context()).Err(err).Str("method", r.Method).Str("route", r.Pattern).
		Func(c.describe).Int("status", paced.Status).Dur("took", time.Since(began)).Msg("request")
	if err != nil && begun {
		// Breaking the connection is the only way left to say that the response is not whole.
		panic(http.ErrAbortHandler)
	}
}

// isFault reports whether a status is worth an operator's look. E2B's API gives some of those for a
// sandbox that has ended, and for what it does not have.
func isFault(status int, via events.Via) bool {
	return status >= http.StatusInternalServerError && (via != events.ViaE2B || status != http.StatusBadGateway && status != http.StatusNotImplemented)
}

// describe names the tenant and the session in a line of the log.
func (c *call) describe(line *zerolog.Event) {
	line.Str("tenant", c.grant.Tenant)
	if c.session != nil {
		line.Str("session", c.session.Address().Session)
	}
}

// explain gives the errors that a client can act on their status.
func (c *call) explain(err error) error {
	if p, ok := errors.AsType[*problem.Problem](errors.Join(err, context.Cause(c.r.Context()))); ok {
		return p
	}
	if refusal, ok := errors.AsType[*events.ScopeError](err); ok {
		return problem.InsufficientScope(refusal)
	}
	if failed, ok := errors.AsType[*client.ResultError](err); ok {
		return resultProblem(failed.Result)
	}
	if refusal, ok := errors.AsType[*events.Refusal](err); ok {
		return resultProblem(events.Result{Reason: refusal.Reason, Message: refusal.Message})
	}
	switch {
	case errors.Is(err, client.ErrNotFound):
		return problem.New(http.StatusNotFound, "no_session", "%v", err)
	case errors.Is(err, client.ErrSessionClosed):
		return problem.New(http.StatusGone, events.ReasonSessionClosed, "%v", err)
	case errors.Is(err, client.ErrNoMetrics):
		return problem.New(http.StatusNotImplemented, events.ReasonUnsupported, "%v", err)
	case errors.Is(err, client.ErrTooLarge):
		return problem.New(http.StatusRequestEntityTooLarge, events.ReasonTooLarge, "%v", err)
	case errors.Is(err, client.ErrInputFull):
		return problem.New(http.StatusTooManyRequests, "input_full", "%v", err)
	case errors.Is(err, client.ErrUnavailable), errors.Is(err, nats.ErrConnectionClosed), errors.Is(err, context.Canceled):
		return problem.New(http.StatusServiceUnavailable, "unavailable", "NATS or ingest did not answer; send the same request again")
	}
	return err
}

// reach makes name the call's session, if its grant allows that.
func (c *call) reach(name string) error {
	if err := (events.Address{Tenant: c.grant.Tenant, Session: name}).Validate(); err != nil {
		return problem.BadRequest("%v", err)
	}
	if !c.grant.Reaches(name) {
		return problem.Forbidden("the token is for the session %s only", c.grant.Session)
	}
	c.session = c.sessionNamed(name)
	return nil
}

// within is a context that ends after timeout, or with the call.
func (c *call) within(timeout time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(c.r.Context(), timeout)
	c.cleanups = append(c.cleanups, cancel)
	return ctx
}

// until makes ctx the context of the rest of the call, which ends by calling cancel.
func (c *call) until(ctx context.Context, cancel context.CancelFunc) {
	c.r, c.cleanups = c.r.WithContext(ctx), append(c.cleanups, cancel)
}

func (c *call) reply(status int, body any) error {
	encoded, err := events.Marshal(body) // People copy links out of an answer as they stand.
	if err != nil {
		return err
	}
	c.w.Header().Set("X-Content-Type-Options", "nosniff")
	return c.write(status, "application/json", append(encoded, '\n'))
}

func (c *call) write(status int, contentType string, body []byte) error {
	c.w.Header().Set("Content-Type", contentType)
	c.w.WriteHeader(status)
	_, err := c.w.Write(body)
	return err
}

// body returns the request's body, whose errors are problems.
func (c *call) body(most int64) (io.Reader, error) {
	if coding := c.r.Header.Get("Content-Encoding"); coding != "" && !strings.EqualFold(coding, "identity") {
		return nil, problem.New(http.StatusUnsupportedMediaType, "unsupported", "send the body as it is, not encoded as %.40q", coding)
	}
	if c.r.ContentLength > most {
		return nil, bodyProblem(&http.MaxBytesError{Limit: most})
	}
	limited := http.MaxBytesReader(nil, c.r.Body, most)
	return readerFunc(func(p []byte) (int, error) {
		n, err := limited.Read(p)
		if err != nil && !errors.Is(err, io.EOF) {
			err = bodyProblem(err)
		}
		return n, err
	}), nil
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func bodyProblem(err error) error {
	if over, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return problem.New(http.StatusRequestEntityTooLarge, events.ReasonTooLarge, "the body is over the limit of %d bytes", over.Limit)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return problem.New(http.StatusRequestTimeout, "too_slow", "the body came too slowly")
	}
	return problem.BadRequest("the body is cut short: %v", err)
}

func (c *call) readAll(most int64) ([]byte, error) {
	body, err := c.body(most)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(body)
}

// readJSON reads a small object. A mistyped field could leave a credential wider than was meant.
func (c *call) readJSON(into any, example string) error {
	body, err := c.readAll(maxSmallBody)
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(into)
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("%s cannot be this %s", cmp.Or(mistyped.Field, "it"), mistyped.Value)
	}
	if err != nil {
		return problem.BadRequest("the body must be like %s: %.200v", example, strings.TrimPrefix(err.Error(), "json: "))
	}
	if !json.Valid(body) {
		return problem.BadRequest("the body must be one JSON object")
	}
	return nil
}

// flag reads a parameter that is true or false. Its name alone means true.
func (c *call) flag(name string, into *bool) (err error) {
	if text := c.query.Get(name); text == "" {
		*into = *into || c.query.Has(name)
	} else if *into, err = strconv.ParseBool(text); err != nil {
		return problem.BadRequest("%s must be true or false, not %.40q", name, text)
	}
	return nil
}

func (c *call) number(name string, into *int, most int) (err error) {
	if text := c.query.Get(name); text != "" {
		if *into, err = strconv.Atoi(text); err != nil || *into < 1 || *into > most {
			return problem.BadRequest("%s must be a whole number from 1 to %d, not %.40q", name, most, text)
		}
	}
	return nil
}

func (c *call) wait(into *time.Duration) (err error) {
	if c.query.Has("wait") {
		if *into, err = catalog.ParseDuration(c.query.Get("wait")); err != nil || *into > maxWait {
			return problem.BadRequest("wait must be a duration such as 30s, of at most %s, not %.40q", events.Duration(maxWait), c.query.Get("wait"))
		}
	}
	return nil
}
