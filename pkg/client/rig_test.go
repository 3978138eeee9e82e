package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/pkg/events"
)

var address = events.Address{Tenant: "acme", Session: "s"}

// A rig is a real NATS server on which the test plays worker and ingest. Its client has only a
// tenant's permissions.
type rig struct {
	*testing.T
	ctx     context.Context
	options server.Options
	server  *server.Server
	nc      *nats.Conn
	js      jetstream.JetStream
	client  *Client
	session *Session
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	r := &rig{T: t, ctx: ctx, options: server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true,
	}}
	permissions, err := os.ReadFile("../../deploy/nats/tenant.conf")
	require.NoError(t, err)
	require.NoError(t, r.options.ProcessConfigString(fmt.Sprintf(
		"authorization { users: [{user: service, password: s}, {user: acme, password: a, permissions: {\n%s}}] }", strings.ReplaceAll(string(permissions), "TENANT", "acme"))))
	r.startServer()
	t.Cleanup(func() { r.stopServer() })

	r.nc, err = nats.Connect(r.server.ClientURL(), nats.UserInfo("service", "s"), nats.MaxReconnects(-1), nats.ReconnectWait(10*time.Millisecond))
	require.NoError(t, err)
	t.Cleanup(r.nc.Close)
	r.js, err = jetstream.New(r.nc, jetstream.WithDefaultTimeout(time.Minute))
	require.NoError(t, err)
	r.createInput()
	r.createStream(jetstream.StreamConfig{Name: "CTL", Subjects: []string{"lullwake.ctl.>"}})
	r.createStream(jetstream.StreamConfig{Name: events.OutStream, Subjects: []string{"lullwake.out.>"}})
	r.client = r.connect("acme")
	r.session = r.client.Session(address.Session)
	return r
}

func (r *rig) connect(tenant string, opts ...nats.Option) *Client {
	c, err := Connect(r.server.ClientURL(), tenant, WithNATSOptions(nats.UserInfo("acme", "a")), WithNATSOptions(opts...))
	require.NoError(r, err)
	r.Cleanup(c.Close)
	return c
}

func (r *rig) startServer() {
	var err error
	r.server, err = server.NewServer(r.options.Clone())
	require.NoError(r, err)
	r.server.Start()
	require.True(r, r.server.ReadyForConnections(time.Minute))
	r.options.Port = r.server.Addr().(*net.TCPAddr).Port
}

func (r *rig) stopServer() {
	r.server.Shutdown()
	r.server.WaitForShutdown()
}

func (r *rig) until(condition func() bool) {
	r.Helper()
	require.Eventually(r, condition, time.Minute, 2*time.Millisecond)
}

const inputCap = 4

func (r *rig) createInput() {
	r.createStream(jetstream.StreamConfig{
		Name: events.InStream, Subjects: []string{"lullwake.in.>"}, MaxMsgSize: int32(r.nc.MaxPayload()) - 2<<10,
		MaxMsgsPerSubject: inputCap, Discard: jetstream.DiscardNew, DiscardNewPerSubject: true,
	})
}

func (r *rig) createStream(config jetstream.StreamConfig) {
	_, err := r.js.CreateStream(r.ctx, config)
	require.NoError(r, err)
}

func (r *rig) stream(name string) jetstream.Stream {
	stream, err := r.js.Stream(r.ctx, name)
	require.NoError(r, err)
	return stream
}

// input waits for the input stream to reach a sequence, and reads the event there.
func (r *rig) input(sequence uint64) events.Input {
	in := r.stream(events.InStream)
	var m *jetstream.RawStreamMsg
	r.until(func() bool {
		m, _ = in.GetMsg(r.ctx, sequence)
		return m != nil
	})
	assert.Empty(r, m.Header.Get(jetstream.MsgIDHeader))
	e, err := events.Decode(m.Header, m.Data)
	require.NoError(r, err)
	input := events.Parse(e)
	input.Cause.Sequence = sequence
	return input
}

func (r *rig) start() (*Work, events.Cause) {
	work, err := r.session.Start(r.ctx, &events.Exec{Command: events.Command{Line: "true"}})
	require.NoError(r, err)
	return work, r.input(work.sequence).Cause
}

// answer stores an event, and returns its sequence.
func (r *rig) answer(kind events.Kind, cause events.Cause, data any) uint64 {
	e, err := events.NewAnswer(address, uuid.NewString(), events.TypePrefix+string(kind), time.Now(), &cause, data)
	require.NoError(r, err)
	body, err := events.Encode(e)
	require.NoError(r, err)
	ack, err := r.js.Publish(r.ctx, address.OutSubject(kind), body)
	require.NoError(r, err)
	return ack.Sequence
}

func (r *rig) stdout(cause events.Cause, offset int, text string) uint64 {
	return r.answer(events.KindOutput, cause, events.NewOutput(events.Stdout, int64(offset), []byte(text)))
}

func (r *rig) succeed(cause events.Cause, stdoutBytes int) {
	r.answer(events.KindResult, cause, events.Result{Outcome: events.OutcomeOK, StdoutBytes: int64(stdoutBytes)})
}

func (r *rig) reject(cause events.Cause, reason string) {
	r.answer(events.KindResult, cause, events.Result{Outcome: events.OutcomeRejected, Reason: reason})
}

func serve[Request, Result any](r *rig, subject string, handle func(Request) api.Reply[Result]) {
	_, err := r.nc.Subscribe(subject, func(m *nats.Msg) {
		var request Request
		if len(m.Data) > 0 {
			assert.NoError(r, json.Unmarshal(m.Data, &request))
		}
		reply, err := json.Marshal(handle(request))
		assert.NoError(r, err)
		_ = m.Respond(reply) // The client tries again.
	})
	require.NoError(r, err)
	require.NoError(r, r.nc.Flush())
}

// serveReplay answers from the output stream, in pages of two.
func (r *rig) serveReplay() {
	out := r.stream(events.OutStream)
	serve(r, api.ReplaySubject(address), func(request api.ReplayRequest) api.Reply[api.ReplayPage] {
		page := api.ReplayPage{Next: request.After}
		filter := address.OutFilter()
		if request.Kind != "" {
			filter = address.OutSubject(request.Kind)
		}
		for !page.More {
			m, err := out.GetMsg(r.ctx, page.Next+1, jetstream.WithGetMsgSubject(filter))
			if errors.Is(err, jetstream.ErrMsgNotFound) {
				break
			} else if err != nil {
				return api.Reply[api.ReplayPage]{Error: &api.Error{Code: api.CodeUnavailable, Message: err.Error()}}
			}
			page.Next = m.Sequence
			e, _ := events.Decode(nil, m.Data)
			if cause := events.CauseOf(e); request.Work == nil || *request.Work == (api.Work{Source: cause.Source, ID: cause.ID}) {
				page.Events = append(page.Events, api.StoredEvent{Sequence: m.Sequence, Event: m.Data})
			}
			page.More = len(page.Events) == 2
		}
		return api.Reply[api.ReplayPage]{Result: &page}
	})
}

// async starts a call and returns the function that waits for it.
func async[T any](call func() (T, error)) func() (T, error) {
	var value T
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		value, err = call()
	}()
	return func() (T, error) {
		<-done
		return value, err
	}
}
