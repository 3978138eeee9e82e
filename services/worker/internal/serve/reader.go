// Package serve carries out what a session's inbox decides: on the logs and the ledger, which is all
// that a [Reader] does, and on the runner, which is [Serve].
package serve

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/internal/hold"
	"github.com/lullwake/lullwake/internal/session/inbox"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/telemetry"
	"github.com/lullwake/lullwake/internal/vault"
	"github.com/lullwake/lullwake/pkg/events"
)

// Config is what reading a session's events takes.
type Config struct {
	NATS *nats.Conn
	// Vault is nil if there is no store for snapshots.
	Vault *vault.Vault
	// Admit takes a slot of the tenant's quota of open sessions, which has limit of them.
	Admit func(context.Context, *hold.Hold) (admitted bool, limit int, err error)
	// Facts are the record's as it is now. Tell gives them to the workflow of a Triage that goes on as Serve.
	Facts func() signals.Facts
	Tell  func(context.Context, events.Address, signals.Serving) error
	// RoomOn returns a call that makes room on a node, and reports whether more is coming.
	RoomOn func(tenant, node string) func(context.Context) (coming bool, err error)
	// Purge answers an [inbox.Purge].
	Purge func(context.Context, *hold.Hold) (*events.Result, error)
	// ServeFor is how long Serve runs before it makes way for the next.
	ServeFor time.Duration
	// StreamTimeout is how long an attached runner may be silent.
	StreamTimeout time.Duration
	// Stopping is closed when the worker is to stop, so that Serve can return in good order.
	Stopping <-chan struct{}
}

// Reader takes a session's events in order.
type Reader struct {
	config Config
	hold   *hold.Hold
	inbox  *inbox.Inbox
	// logs are the input, and under true the control stream.
	logs map[bool]*store.Log
}

// NewReader looks up the logs.
func NewReader(ctx context.Context, h *hold.Hold, config Config) (*Reader, error) {
	var input, control *store.Log
	var lookups errgroup.Group
	lookups.Go(func() (err error) { input, err = h.Store.Log(ctx, false); return err })
	lookups.Go(func() (err error) { control, err = h.Store.Log(ctx, true); return err })
	if err := lookups.Wait(); err != nil {
		return nil, err
	}
	return &Reader{
		config: config, hold: h, logs: map[bool]*store.Log{false: input, true: control},
		inbox: inbox.New(h.Editor, inbox.Config{
			Catalog: h.Catalog, MaxPayload: config.NATS.MaxPayload(), ReserveSpan: telemetry.Reserve, Snapshots: config.Vault != nil,
			Input: inbox.Log{ID: input.ID, MaxQueued: input.MaxQueued}, Control: inbox.Log{ID: control.ID, MaxQueued: control.MaxQueued},
		}),
	}, nil
}

// Triage answers all that needs no sandbox, and says what the rest needs. It may be repeated.
func (r *Reader) Triage(ctx context.Context) (signals.TaskDone, error) {
	r.inbox.Reread()
	if err := r.run(ctx, r.carryOut); err != nil {
		return signals.TaskDone{}, err
	}
	return *r.inbox.Done(), nil
}

// run steps the inbox until it has to wait. A failure that an event may have caused names it, so
// that it is passed over in the end.
func (r *Reader) run(ctx context.Context, carryOut func(context.Context, record.Effect) error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			zerolog.Ctx(ctx).Error().Bytes("stack", debug.Stack()).Msg("an event caused a panic")
			err = fmt.Errorf("panic: %v", cause)
		}
		if message := r.inbox.Taking(); err != nil && message != "" && !store.Passing(err) && !hold.IsSandbox(err) {
			err = hold.MessageError{Err: err, Message: message}
		}
	}()
	for err == nil {
		effects := r.inbox.Step(time.Now())
		if len(effects) == 0 {
			break
		}
		for _, effect := range effects {
			if _, cancels := effect.(inbox.Cancel); cancels && err != nil {
				// A runner that ignores calls would take a whole timeout over each. The ledger has the mark.
				continue
			}
			// The record may be saved after the runner has failed, so the store must not fall behind it.
			if failure := carryOut(ctx, effect); hold.IsSandbox(failure) {
				err = cmp.Or(err, failure)
			} else if failure != nil {
				return failure
			}
		}
	}
	return err
}

func (r *Reader) carryOut(ctx context.Context, effect record.Effect) (err error) {
	streams, address := r.hold.Store, r.hold.Address
	switch e := effect.(type) {
	case inbox.Scout:
		if err = r.scout(ctx, true, 0, 0); err == nil {
			err = r.scout(ctx, false, e.SkipTo, 0)
		}
	case *inbox.Load:
		e.Input, err = r.load(ctx, e.Control, e.Sequence)
	case inbox.Trim:
		err = r.logs[e.Control].Trim(ctx, address, e.Through)
	case inbox.Erase:
		err = r.logs[e.Control].Erase(ctx, e.Sequences)
	case *inbox.ReadEntry:
		e.OutputSeen = streams.OutputSeen()
		if e.Entry, err = streams.Entry(ctx, address, e.Key); err != nil && e.Tolerant && !store.Passing(err) {
			e.Entry, err = nil, nil
		}
	case *inbox.Weigh:
		e.Shortage = streams.Shortage(ctx, address.Tenant, e.Brought)
	case *inbox.Admit:
		e.Admitted, e.Limit, err = r.config.Admit(ctx, r.hold)
	case *inbox.Purge:
		e.Result, err = r.config.Purge(ctx, r.hold)
	case *inbox.FindSnapshot:
		err = r.findSnapshot(ctx, e)
	case *inbox.PinSnapshot:
		e.Refusal, err = refusalOf(r.config.Vault.Pin(ctx, address, e.ID))
	case *inbox.CopySnapshot:
		err = r.copySnapshot(ctx, e)
	case inbox.SaveEntry:
		err = r.saveEntry(ctx, &e.Entry, e.Stamp)
	case *inbox.CreateEntry:
		e.Created, err = r.createEntry(ctx, e.Entry)
	case inbox.Settle:
		err = r.settle(ctx, e, func() error { return nil })
	case inbox.Repeat:
		if err = r.publishResult(ctx, &e.Entry, e.Log, e.Cause); err == nil && e.Aside {
			r.hold.ReportResult(ctx, &e.Entry)
		}
	case inbox.CopyToAgent:
		err = streams.Emit(ctx, address, events.KindAgent, e.Event, e.Event.ID())
	default:
		err = r.hold.CarryOut(ctx, effect)
	}
	return err
}

// scout indexes what a log has stored since the last time. The session must have nothing unread
// below skipTo. It stops at the sequence until, or at the end of the log if that is zero.
func (r *Reader) scout(ctx context.Context, control bool, skipTo, until uint64) error {
	for q, log := r.inbox.Queue(control), r.logs[control]; until == 0 || q.Scouted < until; {
		msg, err := log.Next(ctx, r.hold.Address, max(q.Scouted+1, skipTo))
		if err != nil || msg == nil {
			return err
		}
		if err := r.index(ctx, control, msg); err != nil {
			return err
		}
	}
	return nil
}

// index takes the session's next message in a log.
func (r *Reader) index(ctx context.Context, control bool, msg *store.Message) (err error) {
	q := r.inbox.Queue(control)
	input, unusable := read(msg)
	if unusable != nil {
		// Ingest would, but it may be down, and trimming must not get there first.
		if err = r.logs[control].DeadLetter(ctx, msg, unusable); err == nil {
			q.Scouted = msg.Sequence
		}
		return err
	}
	if input.Actor, err = r.hold.Store.ActorOf(ctx, msg); err == nil {
		q.Add(input, msg.Time, len(msg.Data))
	}
	return err
}

func (r *Reader) load(ctx context.Context, control bool, sequence uint64) (*events.Input, error) {
	msg, err := r.logs[control].Next(ctx, r.hold.Address, sequence)
	if err != nil || msg == nil || msg.Sequence != sequence {
		return nil, err
	}
	input, err := read(msg)
	if err != nil {
		return nil, fmt.Errorf("message %d no longer decodes: %w", sequence, err)
	}
	input.Actor, err = r.hold.Store.ActorOf(ctx, msg)
	return input, err
}

func read(msg *store.Message) (*events.Input, error) {
	e, err := events.Decode(msg.Header, msg.Data)
	if err != nil {
		return nil, err
	}
	input := events.Parse(e)
	input.Cause.Sequence = msg.Sequence
	return &input, nil
}
