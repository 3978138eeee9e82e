package cli

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"os"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/internal/service"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

// source is the same in every run, so that an id given twice names the same work.
const source = "lullwake-cli"

func (a *app) tenantName() string { return cmp.Or(a.tenant, os.Getenv("LULLWAKE_TENANT"), "default") }

func (a *app) connect(tenant string) (*client.Client, error) {
	if err := (events.Address{Tenant: tenant, Session: "any"}).Validate(); err != nil {
		return nil, err
	}
	to, err := a.findServer()
	if err != nil {
		return nil, err
	}
	c, err := client.Connect(to.URL, tenant, client.WithSource(source), client.WithNATSOptions(to.Authentication()...))
	if err != nil {
		return nil, to.advise(to.Explain(err))
	}
	return c.Stamping(claimUser), nil
}

// claimUser tells the audit record who runs the CLI. NATS cannot vouch for that.
func claimUser(_ context.Context, m *nats.Msg) error {
	m.Header.Set(events.ClientHeader, source+" "+url.PathEscape(os.Getenv("USER")))
	return nil
}

// A session is the connected handle that most commands work on.
type session struct {
	*client.Session
	client *client.Client
	name   string
	// queue is what cp gives the requests that it makes.
	queue *bool
}

func (a *app) connectSession(tenant, name string) (session, error) {
	if err := (events.Address{Tenant: tenant, Session: name}).Validate(); err != nil {
		return session{}, err
	}
	c, err := a.connect(tenant)
	if err != nil {
		return session{}, err
	}
	return session{Session: c.Session(name), client: c, name: name}, nil
}

// withSession makes a command that works on the session named by its first argument, until
// a signal ends the context.
func (a *app) withSession(run func(ctx context.Context, s session, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		s, err := a.connectSession(a.tenantName(), args[0])
		if err != nil {
			return err
		}
		defer s.client.Close()
		ctx, stop := service.UntilSignal(cmd.Context())
		defer stop()
		return run(ctx, s, args[1:])
	}
}

// mustExist keeps a mistyped name from opening a session. It allows for a first event that was
// sent a moment ago, and gives the benefit of the doubt when there is no answer.
func (s session) mustExist(ctx context.Context) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		_, err := statusWithin(ctx, s, patience)
		if !errors.Is(err, client.ErrNotFound) {
			return ctx.Err()
		}
		if time.Now().After(deadline) {
			return err
		}
	}
}

// patience is how long a wait may last before the user is told why.
const patience = 5 * time.Second

// explainWaiting says, once for each cause, why nothing is happening. Commands wait out an
// outage, and without this would seem to hang.
func (a *app) explainWaiting(ctx context.Context, s session) (stop func()) {
	return a.explainWaits(ctx, s, isTerminal(a.stderr))
}

// explainWaits with stops also names the work that holds up a suspend or close.
func (a *app) explainWaits(ctx context.Context, s session, stops bool) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var explaining sync.WaitGroup
	explaining.Go(func() {
		said := map[string]bool{"": true}
		for {
			if !await.Sleep(ctx, patience) {
				return
			}
			if cause := a.causeOfWait(ctx, s, stops); ctx.Err() == nil && !said[cause] {
				said[cause] = true
				a.notef("%s", cause)
			}
		}
	})
	return func() { cancel(); explaining.Wait() }
}

func (a *app) causeOfWait(ctx context.Context, s session, stops bool) string {
	status, err := statusWithin(ctx, s, patience)
	switch {
	case errors.Is(err, client.ErrUnavailable):
		return "no answer from Lullwake; still waiting\n" + checkServices
	case stops && status.WaitingFor != nil:
		return waitText(status.WaitingFor) + "\nTo end that work, use lullwake cancel, or suspend or close with --force."
	case !isTerminal(a.stderr):
		// The rest can happen on a healthy system, where stderr must hold the command's bytes alone.
	case errors.Is(err, client.ErrNotFound):
		return "no worker has opened the session yet; still waiting"
	case status.State == events.StateQueued:
		return "queued: " + printable(cmp.Or(status.Message, "the tenant has as many sessions awake as its quota allows"))
	case status.State.Starts():
		return "waiting for the sandbox: " + printable(cmp.Or(status.Message, string(status.State)))
	}
	return ""
}
