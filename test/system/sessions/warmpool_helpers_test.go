//go:build cluster

package sessions

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// poolTenant is a tenant of one test, added to the shared stack by a reload.
type poolTenant struct {
	t    *testing.T
	ns   *harness.Namespace
	name string
}

func addPoolTenant(t *testing.T, ns *harness.Namespace, profile string) poolTenant {
	t.Helper()
	return poolTenant{t: t, ns: ns, name: shared.Stack(t).AddTenant(t, ns.Name, profile)}
}

// session returns a fresh session, which is closed with the test.
func (pt poolTenant) session() *probe {
	stack := shared.Stack(pt.t)
	address := events.Address{Tenant: pt.name, Session: harness.UniqueName()}
	p := &probe{Session: harness.Probe(pt.t, stack.Conn, address), t: pt.t, stack: stack}
	pt.t.Cleanup(func() {
		id := p.Send(&events.SessionClose{Force: true})
		if pt.ns.Name != namespace && !pt.t.Failed() {
			// The namespace goes next, and a session cannot close without it.
			p.Result(id)
		}
	})
	return p
}

// claims returns those of a session that are not being deleted.
func (pt poolTenant) claims(p *probe) []claimapi.SandboxClaim {
	pt.t.Helper()
	list, err := pt.ns.Extensions.SandboxClaims(pt.ns.Name).List(pt.t.Context(), metav1.ListOptions{
		LabelSelector: "lullwake.sandbox.users.io/session=" + p.Address.Session,
	})
	require.NoError(pt.t, err)
	return slices.DeleteFunc(list.Items, func(claim claimapi.SandboxClaim) bool { return claim.DeletionTimestamp != nil })
}

func (pt poolTenant) claim(p *probe) claimapi.SandboxClaim {
	pt.t.Helper()
	all := pt.claims(p)
	require.Len(pt.t, all, 1)
	return all[0]
}

// awaitExpiryAfter waits until the claim expires a little later than the session's lifetime.
func (pt poolTenant) awaitExpiryAfter(p *probe, lifetime time.Duration) {
	pt.t.Helper()
	end := p.status().OpenedAt.Add(lifetime)
	p.Await("an expiry soon after "+end.String(), func() bool {
		lifecycle := pt.claim(p).Spec.Lifecycle
		return lifecycle != nil && lifecycle.ShutdownTime.After(end) && lifecycle.ShutdownTime.Sub(end) < 2*time.Hour
	})
}

// firstLaunch returns the state in which the session first had a pod.
func (p *probe) firstLaunch() events.StateChange {
	p.t.Helper()
	return *p.answer("a launch", func(a harness.Answer) bool { return a.State != nil && a.State.Launch != "" }).State
}

// requireWorkerLogged checks that the worker has said text of this session.
func (p *probe) requireWorkerLogged(text string) {
	p.t.Helper()
	lines := slices.DeleteFunc(strings.Split(p.stack.Worker.Log(), "\n"), func(line string) bool {
		return !strings.Contains(line, p.Address.Session)
	})
	require.Contains(p.t, strings.Join(lines, "\n"), text)
}
