package sessions

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

func TestATypeWithoutItsPrefixIsNotTakenForActivity(t *testing.T) {
	p := onShared(t)
	send := func(p *probe, id, eventType string) string {
		p.SendRaw(nats.Header{"ce-specversion": {"1.0"}, "ce-source": {"me"}, "ce-id": {id}, "ce-type": {eventType}}, []byte(`{"command":"true"}`))
		return id
	}
	for slip, meant := range map[string]string{"exec": events.TypeExec, "lullwake.session.close": events.TypeSessionClose} {
		require.Contains(t, p.requireResult(send(p, slip, slip), events.OutcomeRejected, events.ReasonInvalidEvent).Message, meant)
	}
	require.Empty(t, p.States())

	mapped := newProbe(t, p.stack)
	mapped.OK(mapped.Send(&events.SessionOpen{Profile: "mapping"}))
	mapped.OK(send(mapped, "1", "exec"))
}

func TestAnEventThatCannotBeProcessedIsAnsweredAndPassedOver(t *testing.T) {
	p := onShared(t)
	p.Run("true")
	entry := "$KV.LULLWAKE_LEDGER." + p.Tenant + "." + p.Address.Session + "." + record.WorkKey(harness.Source, "spoilt")
	require.NoError(t, p.Publish(&nats.Msg{Subject: entry, Data: []byte("not JSON")}))

	p.SendAs("spoilt", &events.Exec{Command: shell("touch ran")}, nil)
	next := p.Exec("ls")
	require.Contains(t, p.requireResult("spoilt", events.OutcomeLost, events.ReasonUnprocessable).Message, "invalid character")
	require.NotContains(t, *p.OK(next).Stdout, "ran")
	p.closeByForce()
}

func TestASessionWhoseRecordIsFullStillCloses(t *testing.T) {
	p := onShared(t)
	p.sleepOn("doomed")
	p.terminateWorkflow()
	p.rewriteRecord(func(r *record.Record) {
		r.Env = map[string]string{"FULL": ""}
		r.Env["FULL"] = strings.Repeat("x", int(p.stack.Conn.MaxPayload())-encodedLength(t, r)-150)
	})
	p.closeByForce()
}

func TestStatusNamesTheWorkThatAStopWaitsFor(t *testing.T) {
	p := onShared(t)
	p.Send(&events.Exec{Command: shell("sleep 601"), Background: true, KeepAwake: new(false)})
	server := p.Send(&events.Exec{Command: events.Command{Argv: []string{"sleep", "600"}}, Background: true})
	closing := p.Send(&events.SessionClose{})
	var wait *events.Wait
	p.Await("the wait to show", func() bool {
		if len(p.States()) > 0 {
			wait = p.status().WaitingFor
		}
		return wait != nil
	})
	require.NotZero(t, wait.Work[0].StartedAt)
	require.Equal(t, &events.Wait{Type: events.TypeSessionClose, Source: harness.Source, ID: closing, Work: []events.Work{
		{Type: events.TypeExec, Source: harness.Source, ID: server, Command: "sleep 600", StartedAt: wait.Work[0].StartedAt},
	}}, wait)

	p.OK(p.Send(&events.Cancel{ID: closing}))
	p.Await("the wait to go", func() bool { return p.status().WaitingFor == nil })
}

func encodedLength(t *testing.T, v any) int {
	data, err := json.Marshal(v)
	require.NoError(t, err)
	return len(data)
}
