//go:build cluster

package sessions

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

func (p *probe) podAnnotations(name string) map[string]string {
	pod, err := p.core().Pods(namespace).Get(p.t.Context(), name, metav1.GetOptions{})
	require.NoError(p.t, err)
	return pod.Annotations
}

func TestOnlyClaimedPodsHoldTheirNodes(t *testing.T) {
	t.Parallel()
	const safeToEvict, doNotDisrupt = "cluster-autoscaler.kubernetes.io/safe-to-evict", "karpenter.sh/do-not-disrupt"
	ns := harness.DefaultNamespace(t)
	pool := ns.NewPool(1)
	movable := ns.NewPool(0, func(template *harness.Template) {
		template.Spec.PodTemplate.ObjectMeta.Annotations[safeToEvict] = "true"
	})
	p, other := addPoolTenant(t, ns, "pool: "+pool).session(), addPoolTenant(t, ns, "pool: "+movable).session()
	member := ns.AwaitMembers(pool, 1)[0]
	require.Equal(t, "true", p.podAnnotations(member)[safeToEvict])
	require.NotContains(t, p.podAnnotations(member), doNotDisrupt)

	for range 2 {
		p.Run("true")
		require.Subset(t, p.podAnnotations(member), map[string]string{safeToEvict: "false", doNotDisrupt: "true"})
		p.OK(p.Send(&events.SessionSuspend{}))
	}
	other.Run("true")
	require.Subset(t, other.podAnnotations(other.firstLaunch().Sandbox), map[string]string{safeToEvict: "true", doNotDisrupt: "true"})
}

func TestAnEvictionIsReportedWithItsCause(t *testing.T) {
	t.Parallel()
	ns := harness.DefaultNamespace(t)
	small := func(template *harness.Template) {
		resources := harness.SandboxContainer(template).Resources
		resources.Requests[corev1.ResourceEphemeralStorage] = resource.MustParse("40Mi")
		resources.Limits[corev1.ResourceEphemeralStorage] = resource.MustParse("40Mi")
	}
	lasting := addPoolTenant(t, ns, "pool: "+ns.NewPool(0, small)).session()
	ephemeral := addPoolTenant(t, ns, "{ephemeral: true, pool: "+ns.NewPool(0, small, harness.Ephemeral)+"}").session()
	tidy := addPoolTenant(t, ns, "pool: "+ns.NewPool(0, small)).session()

	const fill = "head -c 50000000 /dev/zero > "
	tidy.Run(fill + "/tmp/large")
	lasting.Run("echo kept > f; " + fill + "/lullwake/large")
	ephemeral.Run(fill + "large")

	const cause = `the pod was evicted: .*ephemeral.* 40Mi`
	// The kubelet measures volumes once a minute.
	resuming := lasting.awaitSlowly(events.StateResuming)
	require.Equal(t, "pod_lost", resuming.Reason)
	require.Regexp(t, cause, resuming.Message)
	lasting.AwaitState(events.StateIdle)
	require.NotContains(t, lasting.states(), "failed")
	require.Equal(t, "kept\n", lasting.Run("cat f"))
	closed := ephemeral.awaitSlowly(events.StateClosed)
	require.Equal(t, "workspace_lost", closed.Reason)
	require.Regexp(t, cause, closed.Message)

	require.Equal(t, "50000000\n", tidy.Run("stat -c %s /tmp/large"))
	require.Equal(t, tidy.Run("stat -c %d ."), tidy.Run("stat -c %d /tmp"), "/tmp is on the volume")
}

func (p *probe) awaitSlowly(state events.State) events.StateChange {
	p.t.Helper()
	require.Eventually(p.t, func() bool {
		return slices.ContainsFunc(p.States(), func(change events.StateChange) bool { return change.State == state })
	}, 3*time.Minute, 200*time.Millisecond)
	return p.AwaitState(state)
}

func TestAContainerKilledForMemoryIsReportedWithItsCause(t *testing.T) {
	t.Parallel()
	ns := harness.DefaultNamespace(t)
	p := addPoolTenant(t, ns, "pool: "+ns.NewPool(0, func(template *harness.Template) {
		harness.SandboxContainer(template).Resources = corev1.ResourceRequirements{
			Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("24Mi")},
		}
	})).session()
	p.Run("for i in $(seq 15); do head -c 1000000 /dev/zero >> large; sync large; done; echo old >> large")
	// An edit is made in the runner's own memory, so the kernel has nothing else to kill.
	p.requireResult(p.Send(&events.FileEdit{Path: "large", Old: "old", New: "new"}), events.OutcomeLost, "oom_killed")

	resuming := p.AwaitState(events.StateResuming)
	require.Equal(t, "pod_lost", resuming.Reason)
	require.Contains(t, resuming.Message, "the container sandbox ran out of memory (OOMKilled) under its limit of 24Mi")
	p.Run("true")
}
