//go:build cluster

package sessions

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lullwake/lullwake/pkg/events"
)

// It fills the node, so no other test may run beside it.
func TestAThawOnAFullNodeSuspendsOtherDozersAndThenMoves(t *testing.T) {
	stack := shared.Stack(t)
	woken, other := newProbe(t, stack), newProbe(t, stack)
	var pod *corev1.Pod
	for _, p := range []*probe{other, woken} {
		p.Run("echo kept > file")
		full := memoryHeld(p.currentPod())
		p.doze(false)
		p.Await("smaller requests", func() bool {
			pod = p.currentPod()
			return memoryHeld(pod) < full && memoryHeld(pod) == memoryAsked(pod)
		})
	}
	if other.currentPod().Spec.NodeName != pod.Spec.NodeName {
		t.Skip("the two sessions are on different nodes")
	}
	release := woken.fillNodeOf(pod)

	epoch := woken.lastState().Epoch
	work := woken.Exec("echo begun; sleep 600")
	woken.AwaitOutput(work, "begun")
	require.Equal(t, "no_room", other.AwaitState(events.StateSuspended).Reason)
	woken.Await("word of the move", func() bool { return woken.status().Moving != "" })
	require.Equal(t, events.StateRunning, woken.status().State)

	woken.OK(woken.Send(&events.Cancel{ID: work}))
	require.Equal(t, "no_room", woken.AwaitState(events.StateSuspended).Reason)
	release()
	require.Equal(t, "kept\n", woken.Run("cat file"))
	status := woken.status()
	require.Equal(t, []any{epoch + 1, ""}, []any{status.Epoch, status.Moving})
}

func (p *probe) currentPod() *corev1.Pod {
	pod, err := p.core().Pods(namespace).Get(p.t.Context(), p.lastState().Sandbox, metav1.GetOptions{})
	require.NoError(p.t, err)
	return pod
}

func memoryAsked(pod *corev1.Pod) (bytes int64) {
	for _, container := range pod.Spec.Containers {
		bytes += container.Resources.Requests.Memory().Value()
	}
	return bytes
}

// memoryHeld is what the node has granted a pod, or is about to.
func memoryHeld(pod *corev1.Pod) (bytes int64) {
	for _, container := range pod.Status.ContainerStatuses {
		if container.Resources != nil {
			bytes += container.Resources.Requests.Memory().Value()
		}
	}
	return max(bytes, memoryAsked(pod))
}

// fillNodeOf starts a pod that asks for all the memory that is left beside another, and uses none.
func (p *probe) fillNodeOf(beside *corev1.Pod) (release func()) {
	ctx, name := p.t.Context(), beside.Spec.NodeName
	node, err := p.core().Nodes().Get(ctx, name, metav1.GetOptions{})
	require.NoError(p.t, err)
	var left int64
	p.Await("pods that are on their way out to go", func() bool {
		pods, err := p.core().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "status.phase!=Failed,status.phase!=Succeeded,spec.nodeName=" + name})
		require.NoError(p.t, err)
		left = node.Status.Allocatable.Memory().Value()
		for _, pod := range pods.Items {
			if left -= memoryHeld(&pod); pod.DeletionTimestamp != nil {
				return false
			}
		}
		return true
	})
	like := beside.Spec.Containers[len(beside.Spec.Containers)-1]
	ballast, err := p.core().Pods(namespace).Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "ballast-"},
		Spec: corev1.PodSpec{NodeName: name, SecurityContext: beside.Spec.SecurityContext, Containers: []corev1.Container{{
			Name: "ballast", Image: like.Image, ImagePullPolicy: like.ImagePullPolicy, Command: []string{"sleep", "600"}, SecurityContext: like.SecurityContext,
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceMemory: *resource.NewQuantity(left, resource.BinarySI)}},
		}}},
	}, metav1.CreateOptions{})
	require.NoError(p.t, err)
	release = func() {
		_ = p.core().Pods(namespace).Delete(context.Background(), ballast.Name, *metav1.NewDeleteOptions(0)) // It may be gone.
	}
	p.t.Cleanup(release)
	p.Await("the node to be full", func() bool {
		ballast, err = p.core().Pods(namespace).Get(ctx, ballast.Name, metav1.GetOptions{})
		require.NoError(p.t, err)
		require.NotEqual(p.t, corev1.PodFailed, ballast.Status.Phase, ballast.Status.Message)
		return ballast.Status.Phase == corev1.PodRunning
	})
	return release
}
