// Package relay carries ports and terminals between clients on NATS and runners.
//
// It does not use Serve's stream to the runner, which ends each hour and would cut them.
package relay

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/reach"
	"github.com/lullwake/lullwake/internal/session/inbox"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/tunnel"
	"github.com/lullwake/lullwake/internal/tunnel/bus"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

const (
	// maxTunnels is how many one worker carries, and maxPerTenant how many of those for one tenant.
	maxTunnels   = 1024
	maxPerTenant = maxTunnels / 2
	// openTimeout bounds all of an opening but the wait for the port.
	openTimeout = 30 * time.Second
)

// Config is what a relay runs on.
type Config struct {
	NATS    *nats.Conn
	Store   *store.Store
	Runners *reach.Dialer
}

type relay struct {
	Config
	ctx     context.Context
	running sync.WaitGroup

	mu       sync.Mutex
	sessions map[events.Address]*session
}

var errStopping = tunnel.Errorf(tunnel.Broken, "the worker is stopping")

// Start serves until ctx ends or stop is called, which waits for it to end.
func Start(ctx context.Context, config Config) (stop func(), err error) {
	carrying, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	r := &relay{Config: config, ctx: carrying, sessions: map[events.Address]*session{}}
	stopListening, err := bus.Listen(config.NATS, r.take)
	if err != nil {
		cancel(err)
		return nil, fmt.Errorf("listen for tunnels: %w", err)
	}
	stop = sync.OnceFunc(func() {
		// This goes first, since the client of a tunnel that ends calls again at once.
		stopListening()
		r.mu.Lock()
		cancel(errStopping)
		r.mu.Unlock()
		r.running.Wait()
	})
	context.AfterFunc(ctx, stop)
	return stop, nil
}

func (r *relay) take(call bus.Call) {
	s, err := r.admit(call.Address)
	if err != nil {
		call.Refuse(err)
		return
	}
	go func() {
		defer r.release(s)
		if err := r.carry(call, s); err != nil {
			zerolog.Ctx(r.ctx).Debug().Err(err).Str("tenant", s.address.Tenant).Str("session", s.address.Session).Msg("refused a tunnel")
		}
	}()
}

func (r *relay) carry(call bus.Call, s *session) error {
	stir := s.stir
	if request, _ := call.Request(); request.Metrics { // open reports its faults
		stir = func() {}
	}
	client, err := call.Answer(stir)
	if err != nil {
		return err
	}
	defer context.AfterFunc(r.ctx, func() { client.Abort(errStopping) })()
	entry, err := r.audited(r.ctx, call)
	if err != nil {
		client.Abort(err)
		return err
	}
	runner, err := r.open(client.Context(), call, s, stir)
	if err != nil {
		entry.refused(r.ctx, err)
	} else if err = entry.accepted(r.ctx); err != nil {
		runner.Abort(err)
	}
	if err != nil {
		client.Abort(err)
		return err
	}
	defer entry.ended(r.ctx, client, runner)
	client.Accept()
	tunnel.Splice(client, runner)
	return nil
}

func (r *relay) open(ctx context.Context, call bus.Call, s *session, stir func()) (*tunnel.Stream, error) {
	request, err := call.Request()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, openTimeout+request.Wait)
	defer cancel()
	rec, err := r.Store.Record(ctx, s.address)
	if err != nil {
		return nil, fmt.Errorf("read the session's record: %w", err)
	}
	if err := reachable(rec, request); err != nil {
		return nil, err
	}
	stir()
	link, err := s.linkTo(ctx, r.Runners, rec)
	if errors.Is(err, sandbox.ErrRefused) {
		return nil, tunnel.Errorf(tunnel.Invalid, "the worker may not reach the sandbox: %v", err)
	} else if err != nil {
		return nil, err
	}
	runner, err := link.Open(ctx, orderFor(request, s.address, rec), stir)
	switch tunnel.CodeOf(err) {
	case tunnel.NotFound, tunnel.Closed, tunnel.Asleep:
		// Only the record speaks for the session.
		return nil, errors.New(err.Error())
	}
	return runner, err
}

// reachable says why a session has no runner to dial, or returns nil.
func reachable(rec *record.Record, request tunnel.Request) error {
	state := rec.Change.State
	switch {
	case rec.Incarnation == 0:
		return tunnel.Errorf(tunnel.NotFound, "no such session")
	case !rec.Open, rec.Closing(), !request.OpenedAt.IsZero() && !request.OpenedAt.Equal(rec.OpenedAt):
		return tunnel.Errorf(tunnel.Closed, "the session is closed")
	case !state.TakesWork() && !(request.Metrics && rec.Dozes()):
		return tunnel.Errorf(tunnel.Asleep, "%s", state)
	}
	return nil
}

func orderFor(request tunnel.Request, address events.Address, rec *record.Record) tunnel.Order {
	if terminal := request.Terminal; terminal != nil {
		env := map[string]string{"LULLWAKE_TENANT": address.Tenant, "LULLWAKE_SESSION": address.Session}
		terminal.Env = inbox.Merged(env, rec.Env, terminal.Env)
	}
	return tunnel.Order{Request: request, Owner: fmt.Sprintf("%s/%d", address, rec.Incarnation), PodUID: rec.Pod}
}
