// Package e2b serves the control plane of E2B's API, as a translation onto the Go client. A sandbox
// is a session, and a template is a profile or a snapshot.
package e2b

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

// The ports at which E2B's SDKs expect its own servers, for which the gateway stands in.
const (
	EnvdPort        = 49983
	InterpreterPort = 49999
)

// EnvdVersion tells an SDK which of envd's features it may use.
const EnvdVersion = "0.6.4"

// Box is the sandbox that a request's token is for.
type Box struct {
	// Session is confined, and pinned to the life that the token was made for. So its events need no
	// check first: the session rejects them once that life is over, and while it is paused.
	Session *client.Session
	Client  *client.Client
	// Scopes are the token's. Session keeps its events to them.
	Scopes events.Scopes
	// Port is [EnvdPort] or [InterpreterPort].
	Port int
	// Explain gives an error of the client its status.
	Explain func(error) error
	// Stopping ends when the gateway is told to stop.
	Stopping context.Context
}

// Check is for a request that sends no event. It fails if one would be rejected, and wakes nothing.
func (b Box) Check(ctx context.Context) (events.Status, error) {
	status, err := b.Session.Status(ctx)
	return status, b.Explain(cmp.Or(err, Reachable(status)))
}

// Reachable says why a session would reject a use of it, or returns nil.
func Reachable(status events.Status) error {
	switch {
	case status.State.Ends():
		return client.ErrSessionClosed
	case status.Paused && !status.AutoResume:
		return client.ErrPaused
	}
	return nil
}

// Running reports whether E2B would call a session's sandbox that. One that sleeps and is not paused
// wakes unnoticed.
func Running(status events.Status) bool { return !status.State.Ends() && !status.Paused }

// Unreachable words the failure of a request to a sandbox that is gone or paused as the SDKs expect
// it. It returns any other error as it is.
func Unreachable(err error) error {
	switch {
	case errors.Is(err, client.ErrPaused):
		return problem.New(http.StatusBadGateway, events.ReasonPaused, "The sandbox was not found running: it is paused, and connect resumes it")
	case isGone(err):
		return problem.New(http.StatusBadGateway, events.ReasonSessionClosed, "The sandbox was not found")
	}
	return err
}

func isGone(err error) bool {
	return errors.Is(err, client.ErrNotFound) || errors.Is(err, client.ErrSessionClosed)
}

// WriteError sends a problem in E2B's form. The SDKs go by the code in the body.
func WriteError(w http.ResponseWriter, p *problem.Problem) {
	if p.Status == http.StatusBadGateway {
		w.Header().Set("Should-Retry", "false")
	}
	p.WriteAs(w, "application/json", failure{p.Status, p.Detail})
}

type failure struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}
