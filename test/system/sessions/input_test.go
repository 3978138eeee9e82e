package sessions

import (
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// deadLetter waits for a dead letter with these bytes.
func (p *probe) deadLetter(body string) (letter *jetstream.RawStreamMsg) {
	p.t.Helper()
	js, err := jetstream.New(p.stack.Conn)
	require.NoError(p.t, err)
	dead, err := js.Stream(p.t.Context(), events.DeadStream)
	require.NoError(p.t, err)
	next := uint64(1)
	p.Await("the dead letter", func() bool {
		if letter, err = dead.GetMsg(p.t.Context(), next); err != nil {
			return false
		}
		next++
		return string(letter.Data) == body
	})
	return letter
}

func (p *probe) message(subject, id string, request events.Request) *nats.Msg {
	p.t.Helper()
	e, err := events.New(harness.Source, id, request)
	require.NoError(p.t, err)
	body, err := events.Encode(e)
	require.NoError(p.t, err)
	return &nats.Msg{Subject: subject, Data: body}
}

func (p *probe) requireNotOpened() {
	p.t.Helper()
	_, err := p.client().Session(p.Address.Session).Status(p.t.Context())
	require.ErrorContains(p.t, err, p.Address.Session)
	require.Empty(p.t, p.States())
	require.Zero(p.t, p.sandboxCount())
}

func TestWhatIsNotACloudEventIsDeadLettered(t *testing.T) {
	p := onShared(t)
	for body, cause := range map[string]string{
		"\xff\x00 not JSON " + p.Address.Session:                                                "",
		`{"specversion":"1.0","id":"","source":"me","type":"dev.lullwake.exec"}`:                "id",
		`{"specversion":"1.0","id":"1","source":"me","type":"dev.lullwake.exec","time":"noon"}`: "time",
		`{"specversion":"1.0","id":"1","source":"me","type":"t","data_base64":1}`:               "data_base64",
		strings.Repeat("x", 1000<<10):                                                           "",
	} {
		p.SendRaw(nats.Header{"X-Origin": {"here"}}, []byte(body))
		letter := p.deadLetter(body)
		require.Equal(t, p.DeadSubject(), letter.Subject)
		require.Equal(t, "here", letter.Header.Get("X-Origin"))
		require.NotEmpty(t, letter.Header.Get(events.ErrorHeader))
		require.Contains(t, letter.Header.Get(events.ErrorHeader), cause)
	}
	p.requireNotOpened()
	_, err := p.stack.TemporalClient.DescribeWorkflow(t.Context(), p.workflowID(), "")
	require.ErrorContains(t, err, "not found")

	// More of them than the session may queue, and then one between two events.
	for range 45 {
		p.Await("room in the queue", func() bool { return p.Publish(&nats.Msg{Subject: p.InSubject(), Data: []byte("junk")}) == nil })
	}
	p.SendRaw(nil, []byte("the last"))
	p.deadLetter("the last")
	first := p.Exec("echo 0 >> order")
	p.SendRaw(nil, []byte("in between"))
	require.Equal(t, numbers(2), p.Run("echo 1 >> order; cat order"))
	p.OK(first)
	p.deadLetter("in between")
}

func TestAnEventOnASubjectThatNamesNoSessionIsDeadLettered(t *testing.T) {
	p := onShared(t)
	for _, subject := range []string{"lullwake.in.default", "lullwake.in.default.a.b", "lullwake.in.default.sp@ce"} {
		body := `{"specversion":"1.0","id":"1","source":"` + subject + `","type":"dev.lullwake.session.wake"}`
		require.NoError(t, p.Publish(&nats.Msg{Subject: subject, Data: []byte(body)}))
		letter := p.deadLetter(body)
		require.Equal(t, subject, letter.Header.Get("Lullwake-Subject"))
		require.NotEmpty(t, letter.Header.Get(events.ErrorHeader))
	}
}

func TestRejectedEventsMakeNoSandbox(t *testing.T) {
	p := onShared(t)
	command := &events.Exec{Command: shell("true")}
	p.SendRaw(nil, []byte(`{"specversion":"1.0","id":"field","source":"test","type":"dev.lullwake.exec","data":{"comand":"true"}}`))
	p.SendRaw(nil, []byte(`{"specversion":"1.0","id":"type","source":"test","type":"dev.lullwake.exce","data":{}}`))
	p.SendAs("profile", command, map[string]string{"profile": "nope"})
	p.SendAs("expired", command, map[string]string{"expirytime": "2020-01-01T00:00:00Z"})
	p.SendAs("large", &events.Exec{Command: shell("true"), Stdin: strings.Repeat("x", 5000)}, map[string]string{"profile": "small"})

	require.Contains(t, p.requireResult("field", events.OutcomeRejected, events.ReasonInvalidEvent).Message, "command")
	require.Contains(t, p.requireResult("type", events.OutcomeRejected, events.ReasonInvalidEvent).Message, events.TypeExec)
	p.requireResult("profile", events.OutcomeRejected, events.ReasonUnknownProfile)
	p.requireResult("expired", events.OutcomeRejected, events.ReasonExpired)
	require.Contains(t, p.requireResult("large", events.OutcomeRejected, events.ReasonTooLarge).Message, "4096")
	p.requireNotOpened()

	stranger := harness.Probe(t, p.stack.Conn, events.Address{Tenant: "stranger", Session: p.Address.Session})
	require.Equal(t, events.ReasonUnknownTenant, stranger.Result(stranger.Send(command)).Reason)

	// After a rejection the id is free for another attempt.
	p.SendAs("field", command, nil)
	require.Equal(t, events.OutcomeOK, p.AwaitResults("field", 2)[1].Outcome)
	p.SendAs("other", command, map[string]string{"profile": "small"})
	p.requireResult("other", events.OutcomeRejected, events.ReasonConflict)
}

func TestDuplicates(t *testing.T) {
	p := onShared(t)
	command := &events.Exec{Command: shell("echo x >> f; cat f")}
	for range 3 {
		p.SendAs("same", command, map[string]string{"correlationid": "flow"})
	}
	results := p.AwaitResults("same", 3)
	require.Equal(t, []events.Result{results[0], results[0], results[0]}, results)
	require.Equal(t, "flow", p.resultEvent("same").Cause.CorrelationID)

	p.OK(p.Send(&events.SessionSuspend{}))
	p.SendAs("same", command, nil)
	p.SendAs("same", &events.Exec{Command: shell("echo other >> f")}, nil)
	p.SendAs("same", command, nil)
	results = p.AwaitResults("same", 6)
	require.Equal(t, results[0], results[3])
	require.Equal(t, events.ReasonIDReused, results[4].Reason)
	require.Equal(t, results[0], results[5])
	require.Equal(t, "starting awake suspending suspended", p.states(), "a duplicate woke the session")

	// Another source has ids of its own.
	p.SendRaw(nil, []byte(`{"specversion":"1.0","id":"same","source":"other","type":"dev.lullwake.exec","data":{"command":"echo y >> f"}}`))
	require.Equal(t, "x\ny\n", p.Run("cat f"))
}

func TestAFullQueueRefusesEventsAndCanStillBeClosed(t *testing.T) {
	p := onShared(t)
	// Settled events make room: this is more than the queue holds.
	for range 50 {
		p.Run("true")
	}
	blocker := p.block()
	var accepted []string
	for {
		id := "queued-" + strings.Repeat("x", len(accepted))
		if err := p.Publish(p.message(p.InSubject(), id, &events.Exec{Command: shell("true")})); err != nil {
			require.ErrorContains(t, err, "maximum messages per subject")
			break
		}
		accepted = append(accepted, id)
		require.LessOrEqual(t, len(accepted), 40)
	}

	require.NoError(t, p.Publish(p.message(p.ControlSubject(), "misplaced", &events.SessionWake{})))
	p.requireResult("misplaced", events.OutcomeRejected, events.ReasonInvalidEvent)
	require.NoError(t, p.Publish(p.message(p.ControlSubject(), "close", &events.SessionClose{Force: true})))
	p.OK("close")
	require.Equal(t, events.OutcomeCancelled, p.Result(blocker).Outcome)
	for _, id := range accepted {
		p.requireResult(id, events.OutcomeRejected, events.ReasonSessionClosed)
	}

	streams, err := store.Open(t.Context(), p.stack.Conn)
	require.NoError(t, err)
	input, err := streams.Log(t.Context(), false)
	require.NoError(t, err)
	p.Await("the input to be trimmed", func() bool {
		left, err := input.Next(t.Context(), p.Address, 1)
		return err == nil && left == nil
	})
}

// NATS's own status messages look like these.
func TestAnEmptyMessageWithAStatusHeaderIsStillAnEvent(t *testing.T) {
	p := onShared(t)
	for _, status := range []string{"200", "400", "409", "503"} {
		p.SendRaw(nats.Header{
			"Status": {status}, "Description": {"Consumer Deleted"},
			"ce-specversion": {"1.0"}, "ce-id": {status}, "ce-source": {harness.Source}, "ce-type": {events.TypeSessionSuspend},
		}, nil)
		p.OK(status)
	}
}
