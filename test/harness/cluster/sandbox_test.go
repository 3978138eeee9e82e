//go:build cluster

package cluster

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	extensionsv1 "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"
)

func TestDefaultSandboxIsConfined(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	pod := f.claim()

	for _, c := range []struct{ property, script, want string }{
		{"uid and gid", "echo $(id -u):$(id -g)", "1000:1000"},
		{"no privilege escalation", "awk '/^NoNewPrivs/ {print $2}' /proc/1/status", "1"},
		{"no capabilities", "awk '/^CapBnd/ {print $2}' /proc/1/status", "0000000000000000"},
		{"seccomp filter", "awk '/^Seccomp:/ {print $2}' /proc/1/status", "2"},
		{"no service-account token", "grep -c serviceaccount /proc/mounts || true", "0"},
		{"the runner is PID 1", "xargs -0 < /proc/1/cmdline", "/lullwake/lullwake-runner serve"},
		{"the pod's UID", "echo $LULLWAKE_POD_UID", string(pod.UID)},
		{"writable folders", "touch /sandbox/f /tmp/f && echo yes", "yes"},
		{"memory limit", "cat /sys/fs/cgroup/memory.max 2>/dev/null || cat /sys/fs/cgroup/memory/memory.limit_in_bytes", fmt.Sprint(512 << 20)},
	} {
		assert.Equal(t, c.want, f.mustRun(pod, c.script), c.property)
	}
	assert.Equal(t, new(false), pod.Spec.EnableServiceLinks)
	for _, container := range append(pod.Spec.InitContainers, pod.Spec.Containers...) {
		assert.False(t, container.Resources.Limits.Cpu().IsZero(), "%s has a CPU limit", container.Name)
		assert.False(t, container.Resources.Limits.Memory().IsZero(), "%s has a memory limit", container.Name)
	}
}

func TestSandboxNamespaceRefusesRoot(t *testing.T) {
	t.Parallel()
	pod := peerPod()
	pod.Spec.SecurityContext.RunAsUser = new(int64(0))
	_, err := testCluster(t).core.CoreV1().Pods(sandboxNamespace).Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	require.ErrorContains(t, err, `violates PodSecurity "restricted`)
}

func TestDefaultPolicyBlocksTrafficThatPassesWithoutIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	shipped := f.setPolicyManagement(extensionsv1.NetworkPolicyManagementUnmanaged)
	sandbox := f.claim()
	peer, service := f.startPeer()
	for _, pod := range []*corev1.Pod{sandbox, peer} {
		f.mustRun(pod, "echo hello > /tmp/index.html && httpd -p 8080 -h /tmp >/dev/null 2>&1")
	}

	const fetch = "timeout 3 wget -qO- http://%s:8080/ 2>/dev/null || echo blocked"
	expect := func(want string) {
		for _, route := range []struct {
			name string
			from *corev1.Pod
			to   string
		}{
			{"out of the sandbox", sandbox, peer.Status.PodIP},
			{"out through a Service", sandbox, service.Spec.ClusterIP},
			{"into the sandbox", peer, sandbox.Status.PodIP},
		} {
			f.await("traffic "+route.name, func() error {
				if got := f.mustRun(route.from, fmt.Sprintf(fetch, route.to)); got != want {
					return fmt.Errorf("got %q, want %q", got, want)
				}
				return nil
			})
		}
	}
	expect("hello")
	f.setPolicyManagement(shipped)
	expect("blocked")
	for _, pod := range []*corev1.Pod{sandbox, peer} {
		assert.Equal(t, "hello", f.mustRun(pod, fmt.Sprintf(fetch, "127.0.0.1")), "%s still serves", pod.Name)
	}
}

func TestVolumeIsProvisionedAndRemoved(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	pod := f.claim()
	f.mustRun(pod, "mkdir /sandbox/private && echo kept > /sandbox/private/note && chmod 500 /sandbox/private")

	claim, err := f.core.CoreV1().PersistentVolumeClaims(f.namespace).Get(t.Context(), "workspace-"+pod.Name, metav1.GetOptions{})
	require.NoError(t, err)
	require.Equal(t, corev1.ClaimBound, claim.Status.Phase)
	volume, err := f.core.CoreV1().PersistentVolumes().Get(t.Context(), claim.Spec.VolumeName, metav1.GetOptions{})
	require.NoError(t, err)
	// Another cluster, such as kind, keeps its files where this test cannot look.
	if source := volume.Spec.HostPath; source != nil && strings.HasPrefix(source.Path, volumesDir) {
		require.FileExists(t, source.Path+"/private/note")
		defer assert.NoDirExists(t, source.Path)
	}

	require.NoError(t, f.extensions.ExtensionsV1beta1().SandboxClaims(f.namespace).Delete(t.Context(), claimName, metav1.DeleteOptions{}))
	f.await("the volume to go", func() error {
		volume, err := f.core.CoreV1().PersistentVolumes().Get(t.Context(), volume.Name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			return nil
		case err != nil:
			return err
		}
		return fmt.Errorf("it is %s", volume.Status.Phase)
	})
}
