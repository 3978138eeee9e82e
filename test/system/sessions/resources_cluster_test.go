//go:build cluster

package sessions

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

func TestASessionHasItsOwnResourcesInEveryPod(t *testing.T) {
	t.Parallel()
	const limit = "cat /sys/fs/cgroup/memory.max 2>/dev/null || cat /sys/fs/cgroup/memory/memory.limit_in_bytes"
	ns := harness.DefaultNamespace(t)
	tenant := addPoolTenant(t, ns, "{spares: 1, dozeFor: 1h, limits: {resources: {cpu: 2, memory: 1000000Gi}}, pool: "+ns.NewPool(1)+"}")
	tenant.session().Run("true") // A tenant has spares once it uses the profile.
	spare := shared.Stack(t).AwaitSpares(t, tenant.name, tenant.name, 1)[0]
	p := tenant.session()
	open := func(memory string) string {
		return p.Send(&events.SessionOpen{Resources: &events.Resources{Memory: memory}})
	}

	opening, behind := open("1Gi"), p.Exec(limit)
	p.OK(opening)
	require.Equal(t, "1073741824\n", *p.OK(behind).Stdout)
	require.Equal(t, spare.Name, p.firstLaunch().Sandbox)
	require.Contains(t, p.requireResult(open("900000Gi"), events.OutcomeRejected, events.ReasonNoRoom).Message, "memory")

	p.Run("sleep 600 >/dev/null 2>&1 & echo $! > pid")
	p.doze(false)
	p.OK(open("768Mi"))
	require.Equal(t, "805306368\n", p.Run("kill -0 $(cat pid) && { "+limit+"; }"))
	p.OK(p.Send(&events.SessionSuspend{}))
	require.Equal(t, "805306368\n", p.Run(limit))
}
