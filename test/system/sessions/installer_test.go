//go:build cluster

package sessions

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
	"github.com/lullwake/lullwake/test/harness"
)

func statusOf(pod *corev1.Pod, container string) corev1.ContainerStatus {
	statuses := pod.Status.ContainerStatuses
	if i := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == container }); i >= 0 {
		return statuses[i]
	}
	return corev1.ContainerStatus{}
}

func (p *probe) awaitContainer(pod, container string, wanted func(corev1.ContainerStatus) bool) {
	p.t.Helper()
	p.Await("a change in the container "+container, func() bool {
		found, err := p.core().Pods(namespace).Get(p.t.Context(), pod, metav1.GetOptions{})
		require.NoError(p.t, err)
		return wanted(statusOf(found, container))
	})
}

func TestAnInstallerThatRestartsDisturbsNothing(t *testing.T) {
	t.Parallel()
	ns := harness.DefaultNamespace(t)
	p := addPoolTenant(t, ns, "pool: "+ns.NewPool(0, func(template *harness.Template) {
		template.Spec.PodTemplate.Spec.ShareProcessNamespace = new(true) // so that a command can end it
	})).session()
	p.Run("sleep 600 >/dev/null 2>&1 & echo $! > pid; kill $(ps -o pid,args | awk '$3 == \"stay\" {print $1}')")
	p.awaitContainer(p.firstLaunch().Sandbox, "install-runner", func(s corev1.ContainerStatus) bool {
		return s.RestartCount == 1 && s.Ready && s.LastTerminationState.Terminated.ExitCode == 0
	})
	require.Equal(t, "sandbox\n", p.Run("kill -0 $(cat pid) && lullwake-runner help >/dev/null && whoami"))
	require.Equal(t, "starting awake", p.states())
}

func TestAPodStartsOnceItsInstallersImageHasCome(t *testing.T) {
	t.Parallel()
	ns := harness.DefaultNamespace(t)
	var image string
	p := addPoolTenant(t, ns, "pool: "+ns.NewPool(0, func(template *harness.Template) {
		installer := harness.Installer(template)
		image, installer.Image, installer.ImagePullPolicy = installer.Image, "localhost/late:1", corev1.PullNever
	})).session()
	waiting := p.Exec("whoami")
	pod := p.awaitSandbox("a pod", func(s sandbox.Status) bool { return s.PodUID != "" }).Name
	// The kubelet goes on to the next container.
	p.awaitContainer(pod, "sandbox", func(s corev1.ContainerStatus) bool { return s.LastTerminationState.Terminated != nil })
	p.awaitSandbox("the cause", func(s sandbox.Status) bool { return strings.Contains(s.Message, "localhost/late:1") })
	_, err := p.core().Pods(namespace).Patch(t.Context(), pod, types.JSONPatchType,
		[]byte(`[{"op":"replace","path":"/spec/containers/0/image","value":"`+image+`"}]`), metav1.PatchOptions{})
	require.NoError(t, err)
	require.Equal(t, "sandbox\n", *p.OK(waiting).Stdout)
}

func TestATemplateWithAnInitContainerWorks(t *testing.T) {
	t.Parallel()
	ns := harness.DefaultNamespace(t)
	p := addPoolTenant(t, ns, "pool: "+ns.NewPool(0, harness.WithInitContainer)).session()
	p.Run("whoami > f")
	p.OK(p.Send(&events.SessionSuspend{}))
	require.Equal(t, "sandbox\n", p.Run("cat f"))
}
