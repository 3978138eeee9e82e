//go:build interop

package interop

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	cenats "github.com/cloudevents/sdk-go/protocol/nats/v2"
	cejetstream "github.com/cloudevents/sdk-go/protocol/nats_jetstream/v2"
	"github.com/cloudevents/sdk-go/v2/binding"
	"github.com/cloudevents/sdk-go/v2/client"
	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/cloudevents/sdk-go/v2/protocol"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

func TestEventsSentBySDKGo(t *testing.T) {
	stack := shared.Stack(t)
	session := stack.NewSession(t)
	core, err := cenats.NewSenderFromConn(stack.Conn, session.InSubject())
	require.NoError(t, err)
	jetStream, err := cejetstream.NewSenderFromConn(stack.Conn, events.InStream, session.InSubject(), nil)
	require.NoError(t, err)
	sent, err := stack.Conn.SubscribeSync(session.InSubject())
	require.NoError(t, err)

	data := map[string]string{"command": command}
	encoded, err := json.Marshal(data)
	require.NoError(t, err)
	variants := map[string]func(*event.Event) error{
		"object":  func(e *event.Event) error { return e.SetData(event.ApplicationJSON, data) },
		"untyped": func(e *event.Event) error { return e.SetData("", data) },
		"bytes":   func(e *event.Event) error { return e.SetData(event.ApplicationJSON, encoded) },
		"+json":   func(e *event.Event) error { return e.SetData("application/vnd.acme+json; charset=utf-8", encoded) },
		"extensions": func(e *event.Event) error {
			e.SetSubject("a b")
			e.SetDataSchema("urn:acme:exec")
			e.SetExtension("attempt", 2)
			e.SetExtension("urgent", true)
			e.SetExtension("expirytime", time.Now().Add(time.Hour))
			return e.SetData(event.ApplicationJSON, data)
		},
	}
	for _, mode := range []struct {
		name   string
		sender protocol.Sender
		ctx    context.Context
		binary bool
	}{
		{"core", core, t.Context(), false},
		{"structured", jetStream, binding.WithForceStructured(t.Context()), false},
		{"binary", jetStream, binding.WithForceBinary(t.Context()), true},
	} {
		producer, err := client.New(mode.sender, client.WithTimeNow())
		require.NoError(t, err)
		for variant, fill := range variants {
			e := event.New()
			e.SetID(mode.name + " " + variant + " é 100%")
			e.SetSource("https://acme.example/agents?n=1")
			e.SetType(events.TypeExec)
			e.SetExtension("correlationid", "flow")
			e.SetExtension("traceparent", traceParent)
			require.NoError(t, fill(&e))
			require.NoError(t, producer.Send(mode.ctx, e))

			msg, err := sent.NextMsg(harness.Patience)
			require.NoError(t, err)
			require.Equal(t, mode.binary, msg.Header.Get("ce-specversion") != "", e.ID())
			checkRan(t, session, e.Source(), e.ID())
		}
	}
}

func TestSDKGoReadsAResult(t *testing.T) {
	stack := shared.Stack(t)
	session := stack.NewSession(t)
	results, err := stack.Conn.SubscribeSync(session.OutSubject(events.KindResult))
	require.NoError(t, err)
	id := session.Exec(command)
	msg, err := results.NextMsg(harness.Patience)
	require.NoError(t, err)

	for _, message := range []binding.Message{cenats.NewMessage(msg), cejetstream.NewMessage(msg)} {
		e, err := binding.ToEvent(t.Context(), message)
		require.NoError(t, err)
		require.NoError(t, e.Validate())
		var result events.Result
		require.NoError(t, e.DataAs(&result))
		assert.Equal(t, new(printed), result.Stdout)
		assert.Equal(t, id, e.Extensions()["causationid"])
	}
}
