//go:build cluster

package sessions

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

func TestSleepingAsASnapshotInAPod(t *testing.T) {
	harness.AlsoOnPods(t, TestASleeperThatIsOnlyASnapshot, TestADozeEndsInASnapshotAndMaxAsleepInItsDeletion)
}

func TestASnapshotWakesWithTheCurrentTemplateAndItsOwnResources(t *testing.T) {
	t.Parallel()
	ns := harness.DefaultNamespace(t)
	pool := ns.NewPool(0)
	p := addPoolTenant(t, ns, "{sleep: snapshot, limits: {resources: {memory: 1Gi}}, pool: "+pool+"}").session()
	p.OK(p.Send(&events.SessionOpen{Resources: &events.Resources{Memory: "768Mi"}}))
	p.Run("echo kept > f")
	p.stow()

	ns.EditTemplate(pool, func(template *harness.Template) {
		container := harness.SandboxContainer(template)
		container.Env = append(container.Env, corev1.EnvVar{Name: "EDITION", Value: "second"})
	})
	require.Equal(t, "kept\nsecond\n805306368\n", p.Run("cat f; echo $EDITION; "+memoryLimit))
}

func TestASessionWithAnotherVolumeSleepsOnItsVolumes(t *testing.T) {
	t.Parallel()
	ns := harness.DefaultNamespace(t)
	pool := ns.NewPool(0, func(template *harness.Template) {
		template.Spec.VolumeClaimTemplatesPolicy = claimapi.VolumeClaimTemplatesPolicyAllowed
		container := harness.SandboxContainer(template)
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: "data", MountPath: "/data"})
	})
	p := addPoolTenant(t, ns, "{sleep: snapshot, pool: "+pool+"}").session()
	p.OK(p.Send(&events.SessionOpen{Volumes: []events.Volume{{Name: "data", Size: "1Gi"}}}))
	p.Run("echo kept > /data/f")
	p.requireOnVolume("another volume")
	require.Equal(t, "kept\n", p.Run("cat /data/f"))
}
