package relay

import (
	"context"
	"io"
	"math"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/reach"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/testkit/natstest"
	"github.com/lullwake/lullwake/internal/tunnel"
	"github.com/lullwake/lullwake/internal/tunnel/bus"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

const (
	echoPort = 1
	// lyingPort has the runner claim that the session is closed.
	lyingPort = 2
)

var address = events.Address{Tenant: "acme", Session: "s"}

// rig is a relay on real NATS, with runners that echo.
type rig struct {
	sandbox.Provider
	t       *testing.T
	url     string
	worker  *nats.Conn
	store   *store.Store
	signal  func()
	stop    func()
	dialled atomic.Int32
	links   atomic.Int32
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	s := natstest.Start(t, `authorization { users: [
		{user: worker, password: p}
		{user: acme, password: p, permissions: {publish: "`+bus.Prefix+`acme.>", subscribe: "`+bus.Prefix+`acme.>"}}
	] }`)
	r := &rig{t: t, url: s.ClientURL()}
	var err error
	r.worker = r.connect("worker")
	r.store, err = store.Setup(t.Context(), r.worker, store.DefaultSettings())
	require.NoError(t, err)
	ctx, signal := context.WithCancel(context.Background())
	r.signal = signal
	r.stop, err = Start(ctx, Config{NATS: r.worker, Store: r.store, Runners: &reach.Dialer{Provider: r}})
	require.NoError(t, err)
	t.Cleanup(r.stop)
	r.record(func(rec *record.Record) {
		rec.Open, rec.Incarnation, rec.Pod, rec.Change.State = true, 3, "pod", events.StateIdle
	})
	return r
}

func (r *rig) connect(user string) *nats.Conn {
	nc, err := nats.Connect(r.url, nats.UserInfo(user, "p"))
	require.NoError(r.t, err)
	r.t.Cleanup(nc.Close)
	return nc
}

func (r *rig) record(change func(*record.Record)) {
	rec, err := r.store.Record(r.t.Context(), address)
	require.NoError(r.t, err)
	change(rec)
	require.NoError(r.t, r.store.SaveRecord(r.t.Context(), address, rec))
}

func (r *rig) Dial(context.Context, sandbox.Endpoint) (io.ReadWriteCloser, error) {
	worker, runner := net.Pipe()
	r.dialled.Add(1)
	r.links.Add(1)
	go func() {
		defer r.links.Add(-1)
		_, _ = io.CopyN(io.Discard, runner, int64(len(tunnel.Magic)))
		_ = tunnel.ServeLink(context.Background(), runner, func(s *tunnel.Stream, order tunnel.Order) {
			assert.Equal(r.t, "acme/s/3 pod", order.Owner+" "+order.PodUID)
			if order.Port == lyingPort {
				s.Abort(tunnel.Errorf(tunnel.Closed, "closed"))
				return
			}
			s.Accept()
			_, _ = io.Copy(s, s)
			_ = s.Close()
		})
	}()
	return worker, nil
}

func (r *rig) open(nc *nats.Conn, port int) (*tunnel.Stream, error) {
	return bus.Dial(r.t.Context(), nc, address, tunnel.Request{Version: tunnel.Version, Port: port}, nil)
}

func (r *rig) until(what string, condition func() bool) {
	r.t.Helper()
	require.Eventually(r.t, condition, time.Minute, 10*time.Millisecond, what)
}

func TestTunnelsShareALinkAndLeaveNothing(t *testing.T) {
	r := newRig(t)
	nc, subscribed := r.connect("acme"), r.worker.NumSubscriptions()
	var streams []*tunnel.Stream
	for range tunnel.MaxPerSession {
		s, err := r.open(nc, echoPort)
		require.NoError(t, err)
		streams = append(streams, s)
	}
	_, err := r.open(nc, echoPort)
	require.Equal(t, tunnel.TooMany, tunnel.CodeOf(err), "%v", err)
	require.EqualValues(t, 1, r.dialled.Load())

	// Some are closed, and the client of the rest dies.
	for _, s := range streams[:len(streams)/2] {
		require.NoError(t, s.Close())
	}
	r.until("the client's subscriptions to go", func() bool { return nc.NumSubscriptions() == len(streams)/2 })
	nc.Close()
	r.until("the link to close", func() bool { return r.links.Load() == 0 })
	require.Equal(t, subscribed, r.worker.NumSubscriptions())
}

func TestALaterPodGetsANewLinkAndStoppingEndsTunnels(t *testing.T) {
	r := newRig(t)
	nc := r.connect("acme")
	old, err := r.open(nc, echoPort)
	require.NoError(t, err)
	r.record(func(rec *record.Record) { rec.Change.Epoch++ })
	current, err := r.open(nc, echoPort)
	require.NoError(t, err)
	_, err = io.ReadAll(old)
	require.Error(t, err)
	require.EqualValues(t, 2, r.dialled.Load())

	r.stop()
	_, err = io.ReadAll(current)
	require.ErrorContains(t, err, "the worker is stopping")
	_, err = r.open(nc, echoPort)
	require.ErrorContains(t, err, "no worker")
}

func TestOnlyTheRecordSpeaksForTheSession(t *testing.T) {
	r := newRig(t)
	nc := r.connect("acme")
	refused := func(port int, want tunnel.Code) {
		t.Helper()
		_, err := r.open(nc, port)
		require.Error(t, err)
		assert.Equal(t, want, tunnel.CodeOf(err), err)
	}
	refused(lyingPort, tunnel.Broken)
	refused(0, tunnel.Invalid)
	r.record(func(rec *record.Record) { rec.Change.State = events.StateSuspended })
	refused(echoPort, tunnel.Asleep)
	r.record(func(rec *record.Record) { rec.Stops = []record.Stop{{Close: true}} })
	refused(echoPort, tunnel.Closed)
	r.record(func(rec *record.Record) { rec.Open, rec.Stops = false, nil })
	refused(echoPort, tunnel.Closed)
	r.record(func(rec *record.Record) { rec.Incarnation = 0 })
	refused(echoPort, tunnel.NotFound)
}

func TestAWorkerAnswersOnlyUnderTheSession(t *testing.T) {
	r := newRig(t)
	nc := r.connect("acme")
	elsewhere, err := r.worker.SubscribeSync("elsewhere")
	require.NoError(t, err)
	require.NoError(t, r.worker.Flush())
	answers, err := nc.SubscribeSync(bus.Prefix + "acme.*.*.down")
	require.NoError(t, err)
	for _, name := range []string{"*.id", "s.*", "s.id"} {
		require.NoError(t, nc.PublishRequest(bus.Prefix+"acme."+name+".open", "elsewhere", []byte("{")))
	}
	m, err := answers.NextMsg(time.Minute)
	require.NoError(t, err)
	assert.Equal(t, bus.Prefix+"acme.s.id.down", m.Subject)
	assert.Contains(t, string(m.Data), "malformed")
	require.NoError(t, r.worker.Flush())
	pending, _, _ := elsewhere.Pending()
	assert.Zero(t, pending)
}

func TestDialReportsAnotherTenantsCredentials(t *testing.T) {
	r := newRig(t)
	c, err := client.Connect(r.url, "other", client.WithNATSOptions(nats.UserInfo("acme", "p")))
	require.NoError(t, err)
	defer c.Close()
	_, err = c.Session("s").Dial(t.Context(), echoPort)
	require.ErrorIs(t, err, nats.ErrPermissionViolation)
}

func TestDialReportsAFailedStart(t *testing.T) {
	r := newRig(t)
	r.record(func(rec *record.Record) { rec.Change.State = events.StateFailed })
	input, err := r.worker.SubscribeSync(address.InSubject())
	require.NoError(t, err)
	require.NoError(t, r.worker.Flush())
	c, err := client.Connect(r.url, address.Tenant, client.WithNATSOptions(nats.UserInfo("worker", "p")))
	require.NoError(t, err)
	defer c.Close()
	dialled := make(chan error, 1)
	go func() {
		_, err := c.Session(address.Session).Dial(t.Context(), echoPort)
		dialled <- err
	}()

	m, err := input.NextMsg(time.Minute)
	require.NoError(t, err)
	wake, err := events.Decode(m.Header, m.Data)
	require.NoError(t, err)
	cause := events.Parse(wake).Cause
	cause.Sequence = math.MaxUint32 // not before any attempt
	result := events.Result{Outcome: events.OutcomeRejected, Reason: events.ReasonStartFailed, Message: "no such image"}
	e, err := events.NewAnswer(address, "result", events.TypeResult, time.Now(), &cause, result)
	require.NoError(t, err)
	require.NoError(t, r.store.Emit(t.Context(), address, events.KindResult, e, e.ID()))
	err = <-dialled
	var refusal *client.ResultError
	require.ErrorAs(t, err, &refusal)
	require.Equal(t, events.ReasonStartFailed, refusal.Result.Reason)
	require.ErrorContains(t, err, "no such image")
}

func TestTouchesAreFew(t *testing.T) {
	r := newRig(t)
	var touches atomic.Int32
	stop, err := r.store.OnTouch(address, func() { touches.Add(1) })
	require.NoError(t, err)
	defer stop()
	began := time.Now()
	s, err := r.open(r.connect("acme"), echoPort)
	require.NoError(t, err)
	r.until("three touches", func() bool {
		_, _ = io.Copy(s, strings.NewReader("x"))
		return touches.Load() >= 3
	})
	require.GreaterOrEqual(t, time.Since(began), 2*tunnel.BeatInterval)
}

func TestASilentTunnelShows(t *testing.T) {
	r := newRig(t)
	require.False(t, r.store.MayHaveTunnels(t.Context(), address))
	_, err := r.open(r.connect("acme"), echoPort)
	require.NoError(t, err)
	r.until("the tunnel to show", func() bool { return r.store.MayHaveTunnels(t.Context(), address) })
}

func TestAStoppingWorkerLeavesNewCallsToOthers(t *testing.T) {
	r := newRig(t)
	nc := r.connect("acme")
	s, err := r.open(nc, echoPort)
	require.NoError(t, err)
	// The worker calls stop only once its tasks have ended.
	r.signal()
	_, err = io.ReadAll(s)
	require.ErrorContains(t, err, "the worker is stopping")
	_, err = r.open(nc, echoPort)
	require.ErrorContains(t, err, "no worker")
}

func TestACallThatIsLostWithAWorkerIsSoonGivenUp(t *testing.T) {
	r := newRig(t)
	r.stop()
	_, err := r.worker.SubscribeSync(bus.Prefix + "*.*.*.open")
	require.NoError(t, err)
	require.NoError(t, r.worker.Flush())
	nc, failures := r.connect("acme"), make(chan error)
	requests := []tunnel.Request{{Port: echoPort}, {Terminal: &tunnel.Terminal{Resume: true}}}
	for _, request := range requests {
		go func() {
			_, err := bus.Dial(t.Context(), nc, address, request, nil)
			failures <- err
		}()
	}
	for range requests {
		assert.ErrorContains(t, <-failures, "no worker", "it has waited out the silence")
	}
}
