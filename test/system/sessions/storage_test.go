//go:build cluster

package sessions

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// These are parts of TestExampleTemplates.

func (e exampleSet) volumesOf(p *probe) map[string]corev1.PersistentVolumeClaim {
	list, err := e.ns.Core.PersistentVolumeClaims(e.ns.Name).List(p.t.Context(), metav1.ListOptions{})
	require.NoError(p.t, err)
	owned := map[string]corev1.PersistentVolumeClaim{}
	for _, volume := range list.Items {
		if owner := metav1.GetControllerOf(&volume); owner != nil && owner.Name == p.firstLaunch().Sandbox {
			owned[strings.TrimSuffix(volume.Name, "-"+owner.Name)] = volume
		}
	}
	return owned
}

// privateVolume resumes on a volume that only one pod may mount.
func privateVolume(t *testing.T, e exampleSet) {
	p, other := e.tenant(t, "gvisor").session(), e.tenant(t, "offline").session()
	p.Run("echo kept > file; touch /tmp/lost")
	p.OK(p.Send(&events.SessionSuspend{}))

	require.Equal(t, "nameserver 127.0.0.1\n", other.Run("ls; cat /etc/resolv.conf"))
	require.Equal(t, "kept\n", p.Run("ls /tmp | grep lost; cat file"))
}

func sharedVolume(t *testing.T, e exampleSet) {
	filling := e.ns.NewPool(0, func(template *harness.Template) {
		pod := &template.Spec.PodTemplate.Spec
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "shared-datasets"}}
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: "datasets", VolumeSource: source})
		container := harness.SandboxContainer(template)
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: "datasets", MountPath: "/datasets"})
	})
	writer, reader := addPoolTenant(t, e.ns, "pool: "+filling).session(), e.tenant(t, "datasets").session()
	reader.Send(&events.SessionOpen{})
	writer.Run("echo shared > /datasets/file")
	writer.OK(writer.Send(&events.SessionClose{}))
	writer.AwaitState(events.StateClosed)

	require.Equal(t, "shared\n", reader.Run("cat /datasets/file"))
	require.Contains(t, *reader.Result(reader.Exec("rm -f /datasets/file")).Stderr, "Read-only file system")
	volume, err := e.ns.Core.PersistentVolumeClaims(e.ns.Name).Get(t.Context(), "shared-datasets", metav1.GetOptions{})
	require.NoError(t, err)
	require.Nil(t, volume.DeletionTimestamp, "it outlives the sessions that mount it")
}

func requestedVolume(t *testing.T, e exampleSet) {
	e.ns.AddPool("with-a-member", "lullwake-custom", 1, "Recreate")
	p := addPoolTenant(t, e.ns, "pool: with-a-member").session()
	e.ns.AwaitMembers("with-a-member", 1)
	p.OK(p.Send(&events.SessionOpen{Volumes: []events.Volume{{Name: "data", Size: "3Gi", AccessMode: "ReadWriteOncePod"}}}))
	require.Equal(t, events.LaunchCold, p.firstLaunch().Launch)
	data := e.volumesOf(p)["data"].Spec
	require.Equal(t, "3Gi", data.Resources.Requests.Storage().String())
	require.Equal(t, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOncePod}, data.AccessModes)

	p.Run("echo kept > /data/file")
	p.OK(p.Send(&events.SessionSuspend{}))
	require.Equal(t, "kept\n", p.Run("cat /data/file"))
	p.OK(p.Send(&events.SessionClose{}))
	p.AwaitState(events.StateClosed)
	require.Empty(t, e.volumesOf(p))
}

func replacedWorkspace(t *testing.T, e exampleSet) {
	pool := e.ns.NewPool(0, func(template *harness.Template) {
		template.Spec.VolumeClaimTemplatesPolicy = claimapi.VolumeClaimTemplatesPolicyOverrides
	})
	p := addPoolTenant(t, e.ns, "pool: "+pool).session()
	p.OK(p.Send(&events.SessionOpen{Volumes: []events.Volume{{Name: "workspace", Size: "7Gi"}}}))
	owned := e.volumesOf(p)
	require.Len(t, owned, 1)
	require.Equal(t, "7Gi", new(owned["workspace"].Spec.Resources.Requests[corev1.ResourceStorage]).String())
}

// undeclaredEphemeral uses the ephemeral template from a profile that does not say so.
func undeclaredEphemeral(t *testing.T, e exampleSet) {
	p := addPoolTenant(t, e.ns, "pool: lullwake-ephemeral").session()
	require.Contains(t, p.requireResult(p.Exec("touch file"), events.OutcomeRejected, "start_failed").Message, "ephemeral: true")
}

func ephemeralStorage(t *testing.T, e exampleSet) {
	p := e.tenant(t, "ephemeral").session()
	p.Run("touch file")
	require.Equal(t, "file\n", p.Run("ls"))
	name := p.firstLaunch().Sandbox + "-workspace"
	volume, err := e.ns.Core.PersistentVolumeClaims(e.ns.Name).Get(t.Context(), name, metav1.GetOptions{})
	require.NoError(t, err, "filling an emptyDir would evict the pod")
	require.Equal(t, "Pod", metav1.GetControllerOf(volume).Kind)
	require.NoError(t, e.ns.Core.Pods(e.ns.Name).Delete(t.Context(), p.firstLaunch().Sandbox, metav1.DeleteOptions{}))
	require.Equal(t, "workspace_lost", p.AwaitState(events.StateClosed).Reason)

	require.Empty(t, p.Run("ls"), "the profile reopens it")
	p.openIdling(time.Second)
	require.Equal(t, "idle", p.AwaitState(events.StateClosed).Reason)
	require.NotContains(t, p.states(), "suspend")
}
