//go:build linux && !cluster

// Package load holds the promises under floods, hostile sandboxes, full storage and lost streams.
// The sizes are small unless -full is given.
package load

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

var full = flag.Bool("full", false, "run at full size")

func TestMain(m *testing.M) { harness.Main(m) }

func size[T any](small, large T) T {
	if *full {
		return large
	}
	return small
}

// heavy is a session that emits too much for [harness.Session] to keep. It only counts.
type heavy struct {
	*harness.Session
	t  *testing.T
	js jetstream.JetStream

	mu   sync.Mutex
	seen tally
	// results are by the id of their cause.
	results map[string]events.Result
}

type tally struct {
	state                                  events.StateChange
	results, sleeps, emitted, outputEvents int
}

func newHeavy(t *testing.T, conn *nats.Conn, name string) *heavy {
	h := &heavy{t: t, results: map[string]events.Result{}}
	h.Session = harness.Probe(t, conn, events.Address{Tenant: "default", Session: name})
	var err error
	h.js, err = jetstream.New(conn)
	require.NoError(t, err)
	consumer, err := h.js.OrderedConsumer(t.Context(), events.OutStream, jetstream.OrderedConsumerConfig{FilterSubjects: []string{h.OutFilter()}})
	require.NoError(t, err)
	consuming, err := consumer.Consume(h.count)
	require.NoError(t, err)
	t.Cleanup(func() { consuming.Stop(); <-consuming.Closed() })
	return h
}

func (h *heavy) count(msg jetstream.Msg) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if msg.Subject() == h.OutSubject(events.KindOutput) {
		h.seen.outputEvents++
		return
	}
	e, err := events.Decode(msg.Headers(), msg.Data())
	if !assert.NoError(h.t, err) {
		return
	}
	switch e.Type() {
	case events.TypeResult:
		var result events.Result
		assert.NoError(h.t, e.DataAs(&result))
		h.results[events.CauseOf(e).ID] = result
		h.seen.results = len(h.results)
	case events.TypeState:
		h.seen.state = events.StateChange{}
		assert.NoError(h.t, e.DataAs(&h.seen.state))
		if h.seen.state.State == events.StateSuspended {
			h.seen.sleeps++
		}
	default:
		h.seen.emitted++
	}
}

func (h *heavy) tally() tally {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.seen
}

// await waits for as long as the session gets results, and [harness.Patience] more.
func (h *heavy) await(what string, done func(tally) bool) {
	h.t.Helper()
	for last, since := h.tally(), time.Now(); !done(last); time.Sleep(20 * time.Millisecond) {
		now := h.tally()
		if now.results != last.results {
			since = time.Now()
		}
		last = now
		require.Less(h.t, time.Since(since), harness.Patience, "%s waited for %s; it has %+v", h.Address, what, last)
	}
}

func (h *heavy) result(id string) (result events.Result) {
	h.t.Helper()
	h.await("the result of "+id, func(tally) (has bool) {
		h.mu.Lock()
		defer h.mu.Unlock()
		result, has = h.results[id]
		return has
	})
	return result
}

func (h *heavy) ok(id string) events.Result {
	h.t.Helper()
	result := h.result(id)
	require.Equal(h.t, events.OutcomeOK, result.Outcome, "%s: %s", result.Reason, result.Message)
	return result
}

// outcomes waits for n results, and counts them by outcome.
func (h *heavy) outcomes(n int) map[events.Outcome]int {
	h.t.Helper()
	h.await(fmt.Sprint(n, " results"), func(now tally) bool { return now.results >= n })
	h.mu.Lock()
	defer h.mu.Unlock()
	counts := map[events.Outcome]int{}
	for result := range maps.Values(h.results) {
		counts[result.Outcome]++
	}
	return counts
}

// offer publishes a request once, and returns the stream's refusal if there is one.
func (h *heavy) offer(subject, id string, request events.Request) error {
	ctx, cancel := context.WithTimeout(h.t.Context(), harness.Patience)
	defer cancel()
	_, err := h.js.PublishMsg(ctx, message(h.t, subject, id, request))
	return err
}

func message(t *testing.T, subject, id string, request events.Request) *nats.Msg {
	e, err := events.New(harness.Source, id, request)
	require.NoError(t, err)
	body, err := events.Encode(e)
	require.NoError(t, err)
	return &nats.Msg{Subject: subject, Data: body}
}

// forceClose closes the session through its control subject, and returns how long that took.
func (h *heavy) forceClose() time.Duration {
	h.t.Helper()
	began := time.Now()
	require.NoError(h.t, h.offer(h.ControlSubject(), "close", &events.SessionClose{Force: true}))
	h.ok("close")
	require.Equal(h.t, events.StateClosed, h.tally().state.State)
	return time.Since(began).Round(time.Millisecond)
}

func exec(line string) *events.Exec { return &events.Exec{Command: events.Command{Line: line}} }

// numbered makes every hundredth event a command that notes its number, and the rest wakes.
func numbered(i int) events.Request {
	if i%100 == 0 {
		return exec(fmt.Sprintf("echo %d >> ran", i))
	}
	return &events.SessionWake{}
}

// requireRan requires that the commands among the first n numbered events ran once and in order.
func (h *heavy) requireRan(n int) {
	h.t.Helper()
	var want strings.Builder
	for i := 0; i < n; i += 100 {
		fmt.Fprintln(&want, i)
	}
	require.Equal(h.t, want.String(), *h.ok(h.Exec("cat ran")).Stdout)
}
