//go:build cluster

package sessions

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lullwake/lullwake/test/harness"
)

func TestDozingInAPod(t *testing.T) {
	harness.AlsoOnPods(t,
		TestADozerKeepsItsProcessesAndStandsStill, TestWhateverWakesASleeperThawsADozer, TestADozeEndsInASuspendThatLetsProcessesSave,
		TestAForcedDozeFreezesWorkWithItsTimeout, TestADozerThatLosesItsPodIsSuspended)
}

func TestADozersRequestsAreShrunkAndGivenBack(t *testing.T) {
	p := onShared(t)
	count := p.startCounter()
	// granted is what the node has given the sandbox's container.
	granted := func() (resources corev1.ResourceRequirements) {
		pod, err := p.core().Pods(namespace).Get(t.Context(), p.lastState().Sandbox, metav1.GetOptions{})
		require.NoError(t, err)
		for _, container := range pod.Status.ContainerStatuses {
			if container.Name == "sandbox" && container.Resources != nil {
				resources = *container.Resources
			}
		}
		return resources
	}
	full := granted()
	require.NotEmpty(t, full.Requests)

	p.doze(false)
	p.Await("smaller requests", func() bool {
		now := granted()
		require.Equal(t, full.Limits, now.Limits)
		return now.Requests.Cpu().Cmp(*full.Requests.Cpu()) < 0 && now.Requests.Memory().Cmp(*full.Requests.Memory()) < 0
	})
	require.Equal(t, "1\n", count())
	p.Await("the requests that it had", func() bool {
		now := granted()
		return now.Requests.Cpu().Equal(*full.Requests.Cpu()) && now.Requests.Memory().Equal(*full.Requests.Memory())
	})
	require.Equal(t, "2\n", count())
}
