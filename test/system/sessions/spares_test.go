package sessions

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/doctor"
	"github.com/lullwake/lullwake/internal/session/spares"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
	"github.com/lullwake/lullwake/test/harness"
)

var defaultStock = spares.Key{Tenant: catalog.DefaultName, Profile: catalog.DefaultName}

func withSpares(n int) string { return fmt.Sprintf("profiles: {default: {spares: %d}}", n) }

func (p *probe) awaitSpares(n int) []sandbox.Status {
	p.t.Helper()
	return p.stack.AwaitSpares(p.t, defaultStock.Tenant, defaultStock.Profile, n)
}

// awaitListed waits until the installation has so many spares, and so many other sandboxes.
func (p *probe) awaitListed(spares, others int) {
	p.t.Helper()
	provider := p.provider()
	p.Await(fmt.Sprint(spares, " spares and ", others, " other sandboxes"), func() bool {
		refs, err := provider.List(p.t.Context(), namespace)
		require.NoError(p.t, err)
		return len(refs) == spares+others && len(slices.DeleteFunc(refs, sandbox.Ref.IsSpare)) == others
	})
}

func (p *probe) examineSpares(profiles string) (found []doctor.Finding) {
	p.t.Helper()
	tenants, err := catalog.Parse([]byte(profiles), catalog.DefaultProfile())
	require.NoError(p.t, err)
	doctor.Exam{Timeout: harness.Patience}.Spares(p.t.Context(), p.stack.Conn, tenants, func(f doctor.Finding) { found = append(found, f) })
	return found
}

// The steps share a stack. Its fallback is too slow to help, so each wait is ended by the watcher.
func TestSpares(t *testing.T) {
	t.Parallel()
	stack := harness.Start(t, harness.WithConfig(withSpares(2)), unscheduled,
		harness.WithFlags(harness.Worker, "--spare-check=4s", "--fallback-read=1h"))
	stack.AddWorker()
	step := func(name string, test func(t *testing.T, p *probe, ready []sandbox.Status)) {
		passed := t.Run(name, func(t *testing.T) {
			p := &probe{Session: stack.NewSession(t), t: t, stack: stack}
			test(t, p, p.awaitSpares(2))
		})
		require.True(t, passed)
	}

	step("a session lives its whole life on one", func(t *testing.T, p *probe, ready []sandbox.Status) {
		require.Equal(t, []doctor.Finding{{Check: "spares", Subject: "default/default", Status: doctor.OK, Message: "2 of 2 ready"}}, p.examineSpares(withSpares(2)))
		require.Equal(t, doctor.Warn, p.examineSpares(withSpares(3))[0].Status)

		require.Equal(t, p.Address.Session, p.Run(`printf %s "$LULLWAKE_SESSION"`))
		status := p.status()
		require.Equal(t, ready[0].Name, status.Sandbox)
		require.Equal(t, events.LaunchWarm, status.Launch)
		p.sleepOn("kept")
		p.reapAt(time.Now())
		require.Equal(t, "kept", p.Run("cat f"))
		p.closeFully()
		require.Equal(t, "starting awake suspending suspended resuming awake closing closed", p.states())
		p.requireNothingLeft(ready[0].Name)
		require.Equal(t, ready[1].Ref, p.awaitSpares(2)[0].Ref, "the reaper has left the other alone")
	})

	step("more sessions than spares each get a sandbox of their own", func(t *testing.T, p *probe, ready []sandbox.Status) {
		crowd, ids := []*probe{p}, []string{}
		for range 2 {
			crowd = append(crowd, &probe{Session: stack.NewSession(t), t: t, stack: stack})
		}
		for _, q := range crowd {
			ids = append(ids, q.Exec("ls; touch used"))
		}
		names := map[string]bool{}
		for i, q := range crowd {
			require.Empty(t, *q.OK(ids[i]).Stdout)
			names[q.status().Sandbox] = true
			q.Send(&events.SessionClose{})
		}
		require.Len(t, names, len(crowd))
		require.True(t, names[ready[0].Name] && names[ready[1].Name])
		p.awaitListed(2, 0)
	})

	step("a backup of NATS makes no spare of a used sandbox", func(t *testing.T, p *probe, ready []sandbox.Status) {
		streams := p.openStore()
		backup, err := streams.Stock(t.Context(), defaultStock)
		require.NoError(t, err)
		p.sleepOn("precious")
		require.Equal(t, ready[0].Name, p.status().Sandbox)
		later := p.awaitSpares(2)[1]
		restore := func() {
			_, err = streams.EditStock(t.Context(), defaultStock, func(stock *spares.Stock) {
				// No check is to find it out before a session does.
				stock.Spares, stock.CheckAt = slices.Clone(backup.Spares), time.Now().Add(time.Hour)
			})
			require.NoError(t, err)
		}

		restore()
		other := &probe{Session: stack.NewSession(t), t: t, stack: stack}
		require.Empty(t, other.Run("ls"))
		require.NotContains(t, []string{ready[0].Name, ready[1].Name}, other.status().Sandbox, "it was offered the used one, and started as if there were none")
		other.closeFully()

		// The session itself was not yet in the backup. It is offered the very sandbox that it has.
		p.terminateWorkflow()
		js, err := jetstream.New(stack.Conn)
		require.NoError(t, err)
		records, err := js.Stream(t.Context(), "KV_LULLWAKE_SESSIONS")
		require.NoError(t, err)
		for _, offered := range []int{0, 1} {
			require.NoError(t, records.Purge(t.Context(), jetstream.WithPurgeSubject("$KV.LULLWAKE_SESSIONS.default."+p.Address.Session)))
			backup.Spares = backup.Spares[offered:]
			restore()
			require.Equal(t, "precious", p.Run("cat f"))
			p.OK(p.Send(&events.SessionSuspend{}))
			p.terminateWorkflow()
		}

		p.awaitSpares(2)
		out, code := reapByHand(t, stack)
		require.Zero(t, code)
		require.Contains(t, out, fmt.Sprintf("delete spare %q of tenant \"default\" in %s: no stock names it", later.Ref.Spare, namespace))
		p.awaitListed(2, 1)
		p.closeFully()
		_, err = streams.EditStock(t.Context(), defaultStock, func(stock *spares.Stock) { stock.CheckAt = time.Time{} })
		require.NoError(t, err)
	})

	step("one that is lost is replaced, and all go when the profile has none", func(t *testing.T, p *probe, ready []sandbox.Status) {
		_, err := p.provider().Suspend(t.Context(), ready[0].Ref, 1)
		require.NoError(t, err)
		p.Await("another spare", func() bool { return p.awaitSpares(2)[0].Ref == ready[1].Ref })
		p.awaitListed(2, 0)

		stack.SetConfig(withSpares(0))
		p.awaitListed(0, 0)
		p.Await("the stock to go", func() bool {
			keys, err := p.openStore().Stocks(t.Context())
			return err == nil && len(keys) == 0
		})
	})
}
