package relay

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/internal/reach"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/tunnel"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// keepLink is how long a link outlives its last tunnel, which spares the next one a dial.
const keepLink = 5 * time.Second

// session is what a session's tunnels on this worker share.
type session struct {
	address events.Address
	ctx     context.Context
	end     context.CancelFunc
	// active is raised by traffic, the last of which was at activeAt, in Unix nanoseconds.
	active   await.Flag
	activeAt atomic.Int64
	// wake is the id of the last wake that was sent for it.
	wake string

	// tunnels and unused are guarded by the relay's lock.
	tunnels int
	unused  *time.Timer

	// dialling is the lock of the link, and of the epoch of the pod that it was dialled for.
	dialling chan struct{}
	link     *tunnel.Link
	epoch    uint64
}

// admit counts a tunnel, which the caller must release.
func (r *relay) admit(address events.Address) (*session, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var ofWorker, ofTenant int
	for _, other := range r.sessions {
		if ofWorker += other.tunnels; other.address.Tenant == address.Tenant {
			ofTenant += other.tunnels
		}
	}
	s := r.sessions[address]
	switch {
	case r.ctx.Err() != nil:
		return nil, errStopping
	case ofWorker >= maxTunnels:
		return nil, tunnel.Errorf(tunnel.TooMany, "the worker has %d open", maxTunnels)
	case ofTenant >= maxPerTenant:
		return nil, tunnel.Errorf(tunnel.TooMany, "the tenant has %d open on one worker", maxPerTenant)
	case s == nil:
		s = &session{address: address, active: make(await.Flag, 1), dialling: make(chan struct{}, 1)}
		s.ctx, s.end = context.WithCancel(r.ctx)
		r.sessions[address] = s
		r.running.Go(func() { s.reportActivity(r.Store) })
	case s.tunnels >= tunnel.MaxPerSession:
		return nil, tunnel.Errorf(tunnel.TooMany, "the session has %d open", tunnel.MaxPerSession)
	case s.unused != nil:
		s.unused.Stop()
	}
	s.tunnels++
	r.running.Add(1)
	return s, nil
}

func (r *relay) release(s *session) {
	defer r.running.Done()
	r.mu.Lock()
	defer r.mu.Unlock()
	if s.tunnels--; s.tunnels > 0 {
		return
	}
	if s.link == nil {
		r.forget(s)
		return
	}
	s.unused = time.AfterFunc(keepLink, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.forget(s)
	})
}

func (r *relay) forget(s *session) {
	if s.tunnels == 0 && r.sessions[s.address] == s {
		delete(r.sessions, s.address)
		s.end()
	}
}

// reportActivity sends a touch at once and then pauses. One that comes in the pause is late, not lost.
func (s *session) reportActivity(streams *store.Store) {
	if stop, err := streams.ShowTunnels(s.address); err == nil { // Without NATS, no tunnel lasts.
		defer stop()
	}
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-s.active:
		}
		streams.Touch(s.address)
		s.thaw(s.ctx, streams)
		// A doze that was beginning is in the record by the end of the pause.
		if await.Sleep(s.ctx, tunnel.BeatInterval) && len(s.active) == 0 {
			s.thaw(s.ctx, streams)
		}
	}
}

// linkTo returns the link to the session's runner, dialling if there is none or the pod is a later one.
func (s *session) linkTo(ctx context.Context, runners *reach.Dialer, rec *record.Record) (*tunnel.Link, error) {
	select {
	case s.dialling <- struct{}{}:
		defer func() { <-s.dialling }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if s.link != nil {
		if s.link.Err() == nil && rec.Change.Epoch <= s.epoch {
			return s.link, nil
		}
		s.link.Close()
	}
	conn, err := runners.Dial(ctx, reach.Target{
		Endpoint: sandbox.Endpoint{Ref: rec.Ref(s.address), Name: rec.Change.Sandbox, Container: rec.Container}, PodUID: rec.Pod, Pin: rec.Pin,
	})
	if err != nil {
		return nil, err
	}
	s.link, s.epoch = tunnel.DialLink(s.ctx, conn), rec.Change.Epoch
	return s.link, nil
}
