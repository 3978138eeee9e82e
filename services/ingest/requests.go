package ingest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/vault"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/ingest/internal/census"
)

const (
	requestQueue = "ingest"
	// maxRequests bounds one tenant's requests in flight, most of them followers that wait.
	maxRequests    = 4096
	requestTimeout = maxReplayWait + 10*time.Second
)

// answerer serves the requests of package api. A request's tenant is the one in its subject.
type answerer struct {
	store   *store.Store
	catalog *vault.Catalog
	census  *census.Census
	desks   [usageDesks]*desk

	mu       sync.Mutex
	stopped  bool
	inFlight map[string]int
	running  sync.WaitGroup
}

func answerRequests(ctx context.Context, conn *nats.Conn, streams *store.Store, known *census.Census) (stop func(), err error) {
	ctx, cancel := context.WithCancel(ctx)
	a := &answerer{store: streams, catalog: vault.NewCatalog(streams.Snapshots()), census: known, desks: newDesks(), inFlight: map[string]int{}}
	sub, err := conn.QueueSubscribe(api.Prefix+">", requestQueue, func(msg *nats.Msg) { a.accept(ctx, msg) })
	if err != nil {
		cancel()
		return nil, fmt.Errorf("subscribe to requests: %w", err)
	}
	stop = func() {
		_ = sub.Unsubscribe() // fails only on a closed connection
		a.mu.Lock()
		a.stopped = true
		a.mu.Unlock()
		cancel()
		a.running.Wait()
	}
	if err := store.Await(ctx, "NATS", conn.Flush); err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}

func (a *answerer) accept(ctx context.Context, msg *nats.Msg) {
	// A reply goes out under ingest's own permissions, so it may go nowhere but to an inbox.
	if !strings.HasPrefix(msg.Reply, "_INBOX") && !strings.HasPrefix(msg.Reply, "_R_.") {
		return
	}
	tenant, operation, _ := strings.Cut(strings.TrimPrefix(msg.Subject, api.Prefix), ".")
	if operation == api.OpChunks {
		if err := a.store.ForwardChunks(tenant, msg); err != nil {
			respond(ctx, msg, nil, badRequest(err))
		}
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.stopped || a.inFlight[tenant] >= maxRequests {
		respond(ctx, msg, nil, errors.New("ingest is busy; try again"))
		return
	}
	a.inFlight[tenant]++
	a.running.Go(func() {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		result, err := a.answer(ctx, tenant, operation, msg)
		respond(ctx, msg, result, err)

		a.mu.Lock()
		defer a.mu.Unlock()
		if a.inFlight[tenant]--; a.inFlight[tenant] == 0 {
			delete(a.inFlight, tenant)
		}
	})
}

func (a *answerer) answer(ctx context.Context, tenant, operation string, msg *nats.Msg) (any, error) {
	body := msg.Data
	if operation == api.OpAudit {
		return a.audit(ctx, tenant, body)
	}
	if operation == api.OpList {
		var request api.ListRequest
		if err := cmp.Or(checkScope(tenant, ""), decode(body, &request), request.Check()); err != nil {
			return nil, badRequest(err)
		}
		return a.census.Sessions(ctx, tenant, request)
	}
	if operation == api.OpUsage {
		return a.usage(ctx, tenant, body)
	}
	if operation == api.OpTotals {
		return a.census.Totals(ctx, tenant)
	}

	if strings.HasPrefix(operation, "snapshots.") {
		return a.snapshots(ctx, tenant, operation, msg)
	}

	operation, name, _ := strings.Cut(operation, ".")
	if operation != api.OpStatus && operation != api.OpReplay && operation != api.OpHistory {
		return nil, badRequest(fmt.Errorf("unknown request %.40q: use list, totals, usage, status.<session>, history.<session> or replay.<session>", operation))
	}
	address := events.Address{Tenant: tenant, Session: name}
	if err := address.Validate(); err != nil {
		return nil, badRequest(err)
	}
	if operation == api.OpStatus {
		return a.status(ctx, address)
	}
	if operation == api.OpHistory {
		var request api.HistoryRequest
		if err := decode(body, &request); err != nil {
			return nil, badRequest(err)
		}
		return a.history(ctx, address, request)
	}
	var request api.ReplayRequest
	if err := decode(body, &request); err != nil {
		return nil, badRequest(err)
	}
	return a.replay(ctx, address, request)
}

func decode(body []byte, request any) error {
	if len(bytes.TrimSpace(body)) == 0 {
		return nil
	}
	return json.Unmarshal(body, request)
}

func badRequest(err error) error {
	return &api.Error{Code: api.CodeBadRequest, Message: err.Error()}
}

func respond(ctx context.Context, msg *nats.Msg, result any, err error) {
	reply := api.Reply[any]{Result: &result}
	if err != nil {
		refusal, known := errors.AsType[*api.Error](err)
		if errors.Is(err, store.ErrNewerFormat) {
			refusal = &api.Error{Code: api.CodeNewerFormat, Message: err.Error()}
		} else if !known {
			refusal = &api.Error{Code: api.CodeUnavailable, Message: err.Error()}
		}
		reply = api.Reply[any]{Error: refusal}
	}
	body, err := api.Marshal(reply)
	if err == nil {
		err = msg.Respond(body)
	}
	if err != nil && ctx.Err() == nil {
		zerolog.Ctx(ctx).Warn().Err(err).Str("subject", msg.Subject).Msg("cannot answer a request")
	}
}
