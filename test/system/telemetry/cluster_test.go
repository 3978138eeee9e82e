//go:build cluster

package telemetry

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

func TestPoolHitsAndMissesAreCountedOnKubernetes(t *testing.T) {
	stack, ns := harness.Start(t, watched()...), harness.DefaultNamespace(t)
	full, empty := ns.NewPool(1), ns.NewPool(0)
	lucky, unlucky := stack.AddTenant(t, ns.Name, "pool: "+full), stack.AddTenant(t, ns.Name, "pool: "+empty)
	awaitProbes(t, "ok", stack.Worker, stack.Watcher)

	miss := harness.Probe(t, stack.Conn, events.Address{Tenant: unlucky, Session: "miss"})
	missed := miss.Exec("true")
	ns.AwaitMembers(full, 1)
	p := newProducer()
	given := p.run(harness.Probe(t, stack.Conn, events.Address{Tenant: lucky, Session: "hit"}), printParent)
	miss.OK(missed)

	counted := scrape(t, stack.Worker)
	assert.Equal(t, 1.0, counted.sum("lullwake_starts_total", "tenant="+lucky, "launch=warm"))
	assert.Equal(t, 1.0, counted.sum("lullwake_starts_total", "tenant="+unlucky, "launch=cold"))
	assert.Equal(t, 2.0, counted.sum("lullwake_starts_total"))
	assert.Equal(t, "warm", received.child(t, p, "wake").attributes["lullwake.launch"])
	assert.Equal(t, given, received.child(t, p, "execute").traceParent())
}
