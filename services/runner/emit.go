package runner

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/lullwake/lullwake/internal/retry"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/runner/internal/sink"
)

// shortTypes may be given without their prefix. A prompt is for an alarm to carry.
var shortTypes = append(sink.OwnTypes(), events.TypePrompt)

// emitter is the emit subcommand.
type emitter struct {
	id, source, subject, cause string
	text                       bool
	after, at, name            string
	patience                   time.Duration
}

func (m *emitter) declare(flags *flag.FlagSet) {
	flags.StringVar(&m.id, "id", "", "the event's `id` (default random)")
	flags.StringVar(&m.source, "source", "agent", "the event's `source`")
	flags.StringVar(&m.subject, "subject", "", "the event's `subject`")
	flags.StringVar(&m.cause, "cause", "", "the `id` of the turn that it belongs to")
	flags.BoolVar(&m.text, "text", false, "send the data as text even if it is JSON")
	flags.StringVar(&m.after, "after", "", "set an alarm that hands the event to the agent after this `duration`, such as 90s or 1d")
	flags.StringVar(&m.at, "at", "", "set such an alarm for an RFC 3339 `time`")
	flags.StringVar(&m.name, "name", "", "the alarm's `name`, by which a later one replaces it")
	flags.DurationVar(&m.patience, "timeout", time.Minute, "how long to keep trying while the sink is busy")
}

func (m *emitter) run(operands []string) error {
	url := os.Getenv(sink.Variable)
	if url == "" {
		return fmt.Errorf("$%s is not set: this is for programs that run in a sandbox", sink.Variable)
	}
	m.id = cmp.Or(m.id, rand.Text())
	body, err := m.compose(operands)
	if err != nil {
		return err
	}
	// The transport is its own, so that no proxy is used.
	client := &http.Client{Transport: &http.Transport{}}
	ctx, cancel := context.WithTimeout(context.Background(), m.patience)
	defer cancel()
	for range retry.Tries(ctx, retry.Doubling(20*time.Millisecond, time.Second)) {
		err = post(ctx, client, url, body)
		refusal, ok := errors.AsType[*sink.Refusal](err)
		if !ok || refusal.Status != http.StatusTooManyRequests && refusal.Status != http.StatusServiceUnavailable {
			break
		}
	}
	return err
}

func (m *emitter) compose(operands []string) (body []byte, err error) {
	isAlarm := m.after != "" || m.at != "" || m.name != ""
	switch {
	case len(operands) > 2 || len(operands) == 2 && strings.HasPrefix(operands[1], "--"):
		return nil, errors.New("give the flags first, then the type, then the data as one argument")
	case len(operands) > 0:
		body, err = m.plain(operands[0], operands[1:])
	case !isAlarm:
		return nil, errors.New("give the event's type, or --after or --at")
	}
	if err != nil || !isAlarm {
		return body, err
	}
	// The sink judges the times, and has the best words for what is wrong with them.
	data, err := json.Marshal(struct {
		After string          `json:"after,omitempty"`
		At    string          `json:"at,omitempty"`
		Name  string          `json:"name,omitempty"`
		Event json.RawMessage `json:"event,omitempty"`
	}{m.after, m.at, m.name, body})
	if err != nil {
		return nil, err
	}
	return m.encode(events.TypeSessionWake, event.ApplicationJSON, data)
}

// plain makes an event whose data is the operand, if there is one, or standard input for "-".
func (m *emitter) plain(eventType string, operand []string) (_ []byte, err error) {
	if slices.Contains(shortTypes, events.TypePrefix+eventType) {
		eventType = events.TypePrefix + eventType
	}
	data := []byte(strings.Join(operand, ""))
	if string(data) == "-" {
		if data, err = io.ReadAll(io.LimitReader(os.Stdin, wire.MaxEvent+1)); err != nil {
			return nil, err
		}
	}
	switch {
	case len(data) > wire.MaxEvent:
		return nil, fmt.Errorf("the data is over %d bytes, which no sink takes; put it in a file", wire.MaxEvent)
	case len(data) == 0:
		return m.encode(eventType, "", nil)
	case json.Valid(data) && !m.text:
		return m.encode(eventType, event.ApplicationJSON, data)
	default:
		return m.encode(eventType, event.TextPlain, data)
	}
}

func (m *emitter) encode(eventType, contentType string, data []byte) ([]byte, error) {
	e := event.New()
	e.SetID(m.id)
	e.SetSource(m.source)
	e.SetType(eventType)
	e.SetSubject(m.subject)
	e.SetDataContentType(contentType)
	e.DataEncoded = data
	if m.cause != "" {
		e.SetExtension("causationid", m.cause)
	}
	return events.Encode(e)
}

func post(ctx context.Context, client *http.Client, url string, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", events.ContentType)
	response, err := client.Do(request)
	if err != nil {
		return fmt.Errorf("the sink did not answer, and may or may not have the event: %w", errors.Unwrap(err))
	}
	defer response.Body.Close()
	if response.StatusCode < http.StatusMultipleChoices {
		return nil
	}
	refusal := sink.Refuse(response.StatusCode, "the sink answered %s", response.Status)
	_ = json.NewDecoder(response.Body).Decode(refusal) // Otherwise the status will do.
	return refusal
}
