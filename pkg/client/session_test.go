package client

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/propagation"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/pkg/events"
)

func TestSendRepeatsTheSameEventUntilItIsStored(t *testing.T) {
	r := newRig(t)
	require.NoError(t, r.js.DeleteStream(r.ctx, events.InStream))
	refusing, err := r.nc.SubscribeSync(address.InSubject())
	require.NoError(t, err)
	require.NoError(t, r.nc.Flush())

	sent := async(func() (*Work, error) { return r.session.Start(r.ctx, &events.SessionWake{}) })
	first, err := refusing.NextMsgWithContext(r.ctx)
	require.NoError(t, err)
	require.NoError(t, first.Respond([]byte(`{"error":{"code":503,"err_code":10008,"description":"JetStream system temporarily unavailable"}}`)))
	_, err = refusing.NextMsgWithContext(r.ctx) // This one gets no acknowledgement.
	require.NoError(t, err)
	require.NoError(t, refusing.Unsubscribe())
	r.createInput()

	work, err := sent()
	require.NoError(t, err)
	attempt, err := events.Decode(first.Header, first.Data)
	require.NoError(t, err)
	assert.Equal(t, attempt.ID(), work.ID())
	assert.Equal(t, attempt.ID(), r.input(1).Cause.ID)
}

func TestSendWaitsOutAServerRestart(t *testing.T) {
	r := newRig(t)
	r.stopServer()
	r.until(r.client.nc.IsReconnecting)

	brief, cancel := context.WithTimeout(r.ctx, 100*time.Millisecond)
	defer cancel()
	_, err := r.session.Run(brief, "given up")
	require.ErrorIs(t, err, ErrUnavailable)
	require.ErrorIs(t, err, context.DeadlineExceeded)

	run := async(func() (Result, error) { return r.session.Run(r.ctx, "kept") })
	r.startServer()
	input := r.input(1)
	assert.Equal(t, "kept", input.Request.(*events.Exec).Command.Line, "an event that was given up must not be sent later")
	r.succeed(input.Cause, 0)
	result, err := run()
	require.NoError(t, err)
	assert.NoError(t, result.Err())
}

func TestFullInputLetsOnlyOvertakingEventsThrough(t *testing.T) {
	r := newRig(t)
	for range inputCap {
		r.start()
	}
	for _, refused := range []events.Request{&events.SessionWake{}, &events.SessionSuspend{}, &events.SessionClose{}} {
		_, err := r.session.Start(r.ctx, refused)
		assert.ErrorIs(t, err, ErrInputFull, refused.Type())
	}
	for _, urgent := range []events.Request{&events.Cancel{ID: "x"}, &events.SessionSuspend{Force: true}, &events.SessionClose{Force: true}} {
		work, err := r.session.Start(r.ctx, urgent)
		require.NoError(t, err)
		stored, err := r.stream("CTL").GetLastMsgForSubject(r.ctx, address.ControlSubject())
		require.NoError(t, err)
		assert.Contains(t, string(stored.Data), work.ID())
	}
}

func TestAnEventOverTheServersOrTheStreamsLimitIsTooLarge(t *testing.T) {
	r := newRig(t)
	sendSized := func(size int64) error {
		e, err := events.New("me", "1", &events.Exec{Command: events.Command{Line: "cat"}, Stdin: "x"})
		require.NoError(t, err)
		body, err := events.Encode(e)
		require.NoError(t, err)
		e.DataEncoded = []byte(strings.Replace(string(e.Data()), `"x"`, `"x`+strings.Repeat("x", int(size)-len(body))+`"`, 1))
		_, err = r.session.Send(r.ctx, e)
		return err
	}
	assert.ErrorIs(t, sendSized(r.nc.MaxPayload()), ErrTooLarge)
	assert.ErrorIs(t, sendSized(r.nc.MaxPayload()-1<<10), ErrTooLarge)
	assert.Eventually(t, r.hasNoFeed, time.Minute, time.Millisecond, "a failed send keeps no subscription")
	assert.NoError(t, sendSized(r.client.MaxEventSize()))
}

func TestSendCarriesTheTraceContext(t *testing.T) {
	r := newRig(t)
	const parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	ctx := propagation.TraceContext{}.Extract(r.ctx, propagation.MapCarrier{"traceparent": parent, "tracestate": "a=b"})
	e, err := events.New("me", "1", &events.SessionWake{})
	require.NoError(t, err)
	_, err = r.session.Send(ctx, e)
	require.NoError(t, err)
	cause := r.input(1).Cause
	assert.Equal(t, parent, cause.TraceParent)
	assert.Equal(t, "a=b", cause.TraceState)
	assert.Empty(t, e.Extensions(), "the caller's event is left alone")
}

func TestNamesThatWouldChangeASubjectAreRefused(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"", "a.b", "*", ">", "a b"} {
		session := r.client.Session(name)
		_, err := session.Run(r.ctx, "true")
		assert.ErrorContains(t, err, "session", name)
		_, err = session.Status(r.ctx)
		assert.ErrorContains(t, err, "session", name)
		_, err = session.Attach("me", "1").Wait(r.ctx)
		assert.ErrorContains(t, err, "session", name)
		_, err = Connect(r.server.ClientURL(), name)
		assert.ErrorContains(t, err, "tenant", name)
	}
}

func TestAForbiddenTenantFailsInsteadOfRetrying(t *testing.T) {
	r := newRig(t)
	_, err := r.connect("other").Session("s").Run(r.ctx, "true")
	assert.ErrorIs(t, err, nats.ErrPermissionViolation)
}

func TestStatusRetriesOnlyWhatMayPass(t *testing.T) {
	r := newRig(t)
	var calls atomic.Int32
	serve(r, api.StatusSubject(address), func(struct{}) api.Reply[events.Status] {
		code := api.CodeUnavailable
		if calls.Add(1) > 2 {
			code = api.CodeNotFound
		}
		return api.Reply[events.Status]{Error: &api.Error{Code: code}}
	})
	_, err := r.session.Status(r.ctx)
	assert.ErrorIs(t, err, ErrNotFound)
	assert.EqualValues(t, 3, calls.Load())
}

func TestListReadsPastAnEmptyPage(t *testing.T) {
	r := newRig(t)
	pages := map[string]*api.ListPage{
		"":  {Sessions: []events.Status{{Session: "a"}}, Next: "a"},
		"a": {Next: "m"},
		"m": {Sessions: []events.Status{{Session: "z"}}},
	}
	serve(r, api.ListSubject("acme"), func(request api.ListRequest) api.Reply[api.ListPage] {
		assert.Equal(t, map[string]string{"team": "x"}, request.Labels)
		return api.Reply[api.ListPage]{Result: pages[request.After]}
	})
	var names []string
	for status, err := range r.client.List(r.ctx, Filter{Labels: map[string]string{"team": "x"}}) {
		require.NoError(t, err)
		names = append(names, status.Session)
	}
	assert.Equal(t, []string{"a", "z"}, names)
}

func TestEventsResumeBySequenceAndFollow(t *testing.T) {
	r := newRig(t)
	r.serveReplay()
	_, cause := r.start()
	for i := range 6 {
		r.stdout(cause, i, "x")
	}
	var sequences []uint64
	for stored, err := range r.session.Events(r.ctx, Query{After: 1}) {
		require.NoError(t, err)
		sequences = append(sequences, stored.Sequence)
	}
	assert.Equal(t, []uint64{2, 3, 4, 5, 6}, sequences)

	for stored, err := range r.session.Events(r.ctx, Query{After: 5, Follow: true}) {
		require.NoError(t, err)
		if stored.Event.Type() == events.TypeResult {
			return
		}
		r.succeed(cause, 6)
	}
	t.Fatal("following ended before the new event")
}

func TestAListOfProcessesSaysWhetherItIsWhole(t *testing.T) {
	r := newRig(t)
	r.serveReplay()
	for i, cut := range []bool{false, true} {
		listing := async(func() (bool, error) {
			_, truncated, err := r.session.Processes(r.ctx)
			return truncated, err
		})
		r.answer(events.KindResult, r.input(uint64(i+1)).Cause, events.Result{Outcome: events.OutcomeOK, Truncated: &cut})
		truncated, err := listing()
		require.NoError(t, err)
		assert.Equal(t, cut, truncated)
	}
}
