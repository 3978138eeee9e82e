//go:build cluster

package sessions

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

func TestASpareOnKubernetes(t *testing.T) {
	t.Parallel()
	const sessionLabel, doNotDisrupt = "lullwake.sandbox.users.io/session", "karpenter.sh/do-not-disrupt"
	ns, pool := harness.DefaultNamespace(t), harness.UniqueName()
	ns.AddTemplate(pool)
	// This pool goes on handing out what an old template built.
	ns.AddPool(pool, pool, 1, claimapi.OnReplenishSandboxWarmPoolUpdateStrategyType)
	stack := harness.Start(t, harness.WithConfig("profiles: {default: {spares: 1, pool: "+pool+"}}"), harness.WithFlags(harness.Worker, "--spare-check=4s"))
	p := newProbe(t, stack)
	pod := func(name string) *corev1.Pod {
		found, err := p.core().Pods(namespace).Get(t.Context(), name, metav1.GetOptions{})
		require.NoError(t, err)
		return found
	}
	claim := func(name string) *claimapi.SandboxClaim {
		found, err := ns.Extensions.SandboxClaims(namespace).Get(t.Context(), pod(name).Labels["lullwake.sandbox.users.io/claim"], metav1.GetOptions{})
		require.NoError(t, err)
		return found
	}

	spare := p.awaitSpares(1)[0]
	require.Subset(t, pod(spare.Name).Labels, map[string]string{harness.InstallationLabel: stack.Installation, "lullwake.sandbox.users.io/tenant": "default"})
	require.NotContains(t, pod(spare.Name).Labels, sessionLabel)
	require.NotContains(t, pod(spare.Name).Annotations, doNotDisrupt, "a spare pins no node")
	require.Nil(t, claim(spare.Name).Spec.Lifecycle)

	p.OK(p.Send(&events.SessionOpen{MaxLifetime: duration(time.Hour), Labels: map[string]string{"team": "blue"}}))
	require.Equal(t, spare.Name, p.status().Sandbox)
	require.Equal(t, p.Address.Session, claim(spare.Name).Labels[sessionLabel])
	require.WithinDuration(t, time.Now().Add(2*time.Hour), claim(spare.Name).Spec.Lifecycle.ShutdownTime.Time, 10*time.Minute)
	p.Await("the pod's labels", func() bool { return pod(spare.Name).Labels[sessionLabel] == p.Address.Session })
	require.Equal(t, "blue", pod(spare.Name).Labels["label.lullwake.sandbox.users.io/team"])
	require.Equal(t, "true", pod(spare.Name).Annotations[doNotDisrupt])

	setVersion := func(version string) {
		ns.EditTemplate(pool, func(template *harness.Template) {
			containers := template.Spec.PodTemplate.Spec.Containers
			for i := range containers {
				containers[i].Env = append(containers[i].Env, corev1.EnvVar{Name: "VERSION_" + version, Value: version})
			}
		})
	}
	old := p.awaitSpares(1)[0]
	setVersion("two")
	p.Await("another spare", func() bool { return p.awaitSpares(1)[0].Ref != old.Ref })
	fresh, second := p.awaitSpares(1)[0], newProbe(t, stack)
	require.Equal(t, "two", second.Run("printf %s $VERSION_two"))
	require.Equal(t, fresh.Name, second.status().Sandbox)

	// A session does not depend on the next check.
	p.awaitSpares(1)
	setVersion("three")
	require.Equal(t, "three", newProbe(t, stack).Run("printf %s $VERSION_three"))
}
