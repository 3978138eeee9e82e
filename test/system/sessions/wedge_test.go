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

func encodedLength(t *testing.T, v any) int {
	data, err := json.Marshal(v)
	require.NoError(t, err)
	return len(data)
}
