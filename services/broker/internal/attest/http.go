package attest

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/netip"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/identity"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/broker/internal/pace"
)

const (
	// Attempts are counted by source address and by nothing that a request says, so one sandbox
	// cannot use up another's.
	attemptsPerSecond = 5
	attemptsBurst     = 50
	// judgeTimeout is below the sidecar's own, so that it hears the cause.
	judgeTimeout = 8 * time.Second
)

// Handler serves the sidecars.
func (a *Authority) Handler() http.Handler {
	attempts, mux := pace.NewRates(attemptsPerSecond, attemptsBurst), http.NewServeMux()
	mux.Handle("POST "+identity.AttestPath, route[identity.Attestation]{
		attempts, "attestation", a.Attest, func(r identity.Attestation) (events.Address, string) { return r.Address, r.Identity },
	})
	mux.Handle("POST "+identity.RenewPath, route[identity.Renewal]{
		attempts, "renewal", a.Renew, func(r identity.Renewal) (events.Address, string) { return r.Address, r.Identity },
	})
	return mux
}

type route[Request any] struct {
	attempts *pace.Rates
	name     string
	judge    func(context.Context, netip.Addr, Request) (identity.Lease, error)
	// subject is what may be logged of a request.
	subject func(Request) (address events.Address, ident string)
}

func (r route[Request]) ServeHTTP(w http.ResponseWriter, received *http.Request) {
	source, _ := netip.ParseAddrPort(received.RemoteAddr) // The zero address is no pod's.
	from := source.Addr().Unmap()
	if !r.attempts.Of(from.String()).Allow() {
		w.Header().Set("Retry-After", "1")
		answer(w, http.StatusTooManyRequests, refuse(identity.CodeTooManyAttempts, "too many attempts from %s", from))
		return
	}
	var request Request
	if json.NewDecoder(http.MaxBytesReader(w, received.Body, identity.MaxMessage)).Decode(&request) != nil {
		answer(w, http.StatusBadRequest, refuse(identity.CodeBadRequest, "the body must be a JSON %s of at most %d bytes", r.name, identity.MaxMessage))
		return
	}

	ctx, cancel := context.WithTimeout(received.Context(), judgeTimeout)
	defer cancel()
	lease, err := r.judge(ctx, from, request)

	address, ident := r.subject(request)
	log := zerolog.Ctx(ctx).With().Stringer("ip", from).
		Str("tenant", clip(address.Tenant)).Str("session", clip(address.Session)).Str("epoch", clip(ident)).Logger()
	refusal, refused := errors.AsType[*identity.Refusal](err)
	switch {
	case err == nil:
		log.Info().Msg(r.name + " accepted")
		answer(w, http.StatusOK, lease)
	case refused:
		log.Warn().Str("code", refusal.Code).Str("cause", refusal.Message).Msg(r.name + " refused")
		status := http.StatusForbidden
		if refusal.Code == identity.CodeBadRequest {
			status = http.StatusBadRequest
		}
		answer(w, status, refusal)
	default:
		// The cause may name hosts and other sessions.
		log.Error().Err(err).Msg(r.name + " failed")
		answer(w, http.StatusServiceUnavailable, refuse(identity.CodeUnavailable, "the broker cannot use its store or the API server; its log has the cause"))
	}
}

func clip(text string) string { return text[:min(len(text), 128)] }

func answer(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // The sidecar has gone.
}
