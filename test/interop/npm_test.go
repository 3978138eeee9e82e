//go:build interop

package interop

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

func TestEventsMadeByTheNPMPackage(t *testing.T) {
	var messages []struct {
		ID      string
		Headers nats.Header
		Body    []byte
	}
	require.NoError(t, json.Unmarshal(run(t, node(t, "make.js", command, traceParent)), &messages))
	require.NotEmpty(t, messages)

	session := shared.Stack(t).NewSession(t)
	for _, m := range messages {
		session.SendRaw(m.Headers, m.Body)
		checkRan(t, session, "/npm", m.ID)
	}
}

func TestTheNPMPackageReadsAnswers(t *testing.T) {
	stack := shared.Stack(t)
	session := stack.NewSession(t)
	subscription, err := stack.Conn.SubscribeSync(session.OutFilter())
	require.NoError(t, err)
	session.Exec(command)

	var bodies []string
	for subject := ""; subject != session.OutSubject(events.KindResult); {
		msg, err := subscription.NextMsg(harness.Patience)
		require.NoError(t, err)
		subject, bodies = msg.Subject, append(bodies, string(msg.Data))
	}
	input, err := json.Marshal(bodies)
	require.NoError(t, err)
	cmd := node(t, "read.js")
	cmd.Stdin = bytes.NewReader(input)
	var types []string
	require.NoError(t, json.Unmarshal(run(t, cmd), &types))
	assert.Subset(t, types, []string{events.TypeState, events.TypeOutput, events.TypeResult})
}
