//go:build cluster

package sessions

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

const memoryLimit = "cat /sys/fs/cgroup/memory.max 2>/dev/null || cat /sys/fs/cgroup/memory/memory.limit_in_bytes"

func TestASessionHasItsOwnResourcesInEveryPod(t *testing.T) {
	t.Parallel()
	ns := harness.DefaultNamespace(t)
	tenant := addPoolTenant(t, ns, "{spares: 1, dozeFor: 1h, limits: {resources: {cpu: 2, memory: 1000000Gi}}, pool: "+ns.NewPool(1)+"}")
	tenant.session().Run("true") // A tenant has spares once it uses the profile.
	spare := shared.Stack(t).AwaitSpares(t, tenant.name, tenant.name, 1)[0]
	p := tenant.session()
	open := func(memory string) string {
		return p.Send(&events.SessionOpen{Resources: &events.Resources{Memory: memory}})
	}

	opening, behind := open("1Gi"), p.Exec(memoryLimit)
	p.OK(opening)
	require.Equal(t, "1073741824\n", *p.OK(behind).Stdout)
	require.Equal(t, spare.Name, p.firstLaunch().Sandbox)
	require.Contains(t, p.requireResult(open("900000Gi"), events.OutcomeRejected, events.ReasonNoRoom).Message, "memory")

	p.Run("sleep 600 >/dev/null 2>&1 & echo $! > pid")
	p.doze(false)
	p.OK(open("768Mi"))
	require.Equal(t, "805306368\n", p.Run("kill -0 $(cat pid) && { "+memoryLimit+"; }"))
	p.OK(p.Send(&events.SessionSuspend{}))
	require.Equal(t, "805306368\n", p.Run(memoryLimit))
}

func TestASessionThatIsTooLargeToWakeCanAskForLess(t *testing.T) {
	t.Parallel()
	ns := harness.NewNamespace(t)
	p := addPoolTenant(t, ns, "{startTimeout: 15s, limits: {resources: {memory: 2Gi}}, pool: "+ns.NewPool(0)+"}").session()
	p.OK(p.Send(&events.SessionOpen{Resources: &events.Resources{Memory: "2Gi"}}))
	p.Run("echo kept > f")
	p.OK(p.Send(&events.SessionSuspend{}))
	_, err := ns.Core.ResourceQuotas(ns.Name).Create(t.Context(), &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Name: "tight"},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourceLimitsMemory: resource.MustParse("1Gi")}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	p.Await("the quota to count", func() bool {
		quota, err := ns.Core.ResourceQuotas(ns.Name).Get(t.Context(), "tight", metav1.GetOptions{})
		return err == nil && len(quota.Status.Hard) > 0
	})
	p.requireResult(p.Exec("true"), events.OutcomeRejected, events.ReasonStartFailed)
	p.OK(p.Send(&events.SessionOpen{Resources: &events.Resources{Memory: "256Mi"}}))
	require.Equal(t, "kept\n", p.Run("cat f"))
}
