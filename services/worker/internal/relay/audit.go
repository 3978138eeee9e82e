package relay

import (
	"context"
	"crypto/rand"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/tunnel"
	"github.com/lullwake/lullwake/internal/tunnel/bus"
	"github.com/lullwake/lullwake/pkg/events"
)

const auditTimeout = 5 * time.Second

// audited is a call's entry in the audit record. It is nil for one that only reads the metrics.
type audited struct {
	events.AuditEntry
	store    *store.Store
	tenant   string
	terminal *tunnel.Terminal
	// key is set once a terminal has its entry.
	key string
}

func (r *relay) audited(ctx context.Context, call bus.Call) (*audited, error) {
	request, _ := call.Request() // The opening finds its faults.
	if request.Metrics {
		return nil, nil
	}
	actor, err := r.Store.ActorOfRequest(ctx, call.Message())
	a := &audited{store: r.Store, tenant: call.Address.Tenant, terminal: request.Terminal}
	a.AuditEntry = events.AuditEntry{Time: time.Now(), Session: call.Address.Session, Action: events.ActionPort, Actor: actor, Port: request.Port}
	if a.terminal != nil {
		a.Action, a.ID, a.Text = events.ActionTerminal, a.terminal.Name, strings.Join(a.terminal.Argv, " ")
	}
	return a, err
}

// accepted must succeed before a byte passes.
func (a *audited) accepted(ctx context.Context) error {
	if a == nil {
		return nil
	}
	if a.terminal == nil {
		a.Outcome = events.OutcomeOK
		return a.store.AuditOnce(ctx, a.tenant, a.AuditEntry)
	}
	// A client that comes back after its worker has died goes on with the entry that it has.
	key := store.AuditKey(a.Actor, a.terminal.Name, a.terminal.Holder)
	old, revision, err := a.store.Audited(ctx, a.tenant, a.Session, key)
	if err != nil {
		return err
	}
	if revision != 0 && !(a.terminal.Resume && old.Outcome == events.OutcomeRunning) {
		key = rand.Text()
	}
	a.key, a.Outcome = key, events.OutcomeRunning
	return a.store.Audit(ctx, a.tenant, key, a.AuditEntry)
}

// refused passes over what a client answers by trying again, or by a wake, which has an entry of its own.
func (a *audited) refused(ctx context.Context, cause error) {
	if a == nil {
		return
	}
	switch code := tunnel.CodeOf(cause); code {
	case tunnel.Broken, tunnel.Asleep, tunnel.NotFound:
		return
	case tunnel.Denied, tunnel.Closed, tunnel.Invalid, tunnel.TooMany:
		a.Outcome, a.Reason = events.OutcomeRejected, string(code)
	case tunnel.NotListening, tunnel.CannotStart, tunnel.NoTerminal, tunnel.Taken:
		a.Outcome, a.Reason = events.OutcomeFailed, string(code)
	default:
		// The sandbox has made it up.
		a.Outcome = events.OutcomeFailed
	}
	a.EndedAt = time.Now()
	// A producer can name any tenant, and must not get a stream for each.
	a.write(ctx, func(ctx context.Context) error {
		if !a.store.HasAudit(ctx, a.tenant) {
			return nil
		}
		return a.store.AuditRefusal(ctx, a.tenant, a.Session, a.AuditEntry)
	})
}

// ended records the end of a terminal's attachment.
func (a *audited) ended(ctx context.Context, client, runner *tunnel.Stream) {
	if a == nil || a.key == "" {
		return
	}
	a.Outcome, a.EndedAt, a.Text = events.OutcomeOK, time.Now(), ""
	if tunnel.CodeOf(runner.Err()) == tunnel.Taken {
		a.Outcome, a.Reason = events.OutcomeCancelled, string(tunnel.Taken)
	} else if !client.Finished() && !runner.Finished() {
		a.Outcome = events.OutcomeLost
	}
	a.write(ctx, func(ctx context.Context) error { return a.store.Audit(ctx, a.tenant, a.key, a.AuditEntry) })
}

func (a *audited) write(ctx context.Context, write func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), auditTimeout)
	defer cancel()
	if err := write(ctx); err != nil {
		zerolog.Ctx(ctx).Warn().Err(err).Str("tenant", a.tenant).Str("session", a.Session).Msg("cannot add a tunnel to the audit record")
	}
}
