package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/lullwake/lullwake/internal/podspec"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

const evictedReason = "Evicted"

// endingOf says why a pod is being taken away, or else how its runner's container last ended.
func endingOf(pod *corev1.Pod) sandbox.Ending {
	if pod.Status.Reason == evictedReason {
		return eviction(string(pod.UID), pod.Status.Message)
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.DisruptionTarget && condition.Status == corev1.ConditionTrue {
			return eviction(string(pod.UID), condition.Message)
		}
	}
	container, status := runnerOf(pod)
	ended := status.State.Terminated
	if ended == nil {
		ended = status.LastTerminationState.Terminated
	}
	if ended == nil || pod.DeletionTimestamp != nil {
		return sandbox.Ending{}
	}
	how := fmt.Sprintf("ended with exit code %d", ended.ExitCode)
	outOfMemory := ended.Reason == "OOMKilled"
	if outOfMemory {
		how = "ran out of memory (OOMKilled)"
		if limit := container.Resources.Limits.Memory(); !limit.IsZero() {
			how += " under its limit of " + limit.String()
		}
	}
	return sandbox.Ending{
		PodUID:      string(pod.UID),
		OutOfMemory: outOfMemory,
		Message:     fmt.Sprintf("the container %s %s, at %s", container.Name, how, ended.FinishedAt.UTC().Format(time.RFC3339)),
	}
}

func eviction(podUID, cause string) sandbox.Ending {
	return sandbox.Ending{PodUID: podUID, Message: fmt.Sprintf("the pod was evicted: %.1024s", strings.TrimSpace(cause))}
}

// runnerOf returns the container that holds the runner, and its status. Either may be zero.
func runnerOf(pod *corev1.Pod) (container corev1.Container, status corev1.ContainerStatus) {
	container = podspec.Runner(pod.Spec)
	if i := slices.IndexFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Name == container.Name }); i >= 0 {
		status = pod.Status.ContainerStatuses[i]
	}
	return container, status
}

var _ sandbox.Evicter = (*Provider)(nil)

// Eviction implements [sandbox.Evicter] from the cluster's events, because agent-sandbox deletes
// an evicted pod at once.
func (p *Provider) Eviction(ctx context.Context, ref sandbox.Ref, podUID string) (last sandbox.Ending) {
	selector := fields.Set{"involvedObject.uid": podUID, "reason": evictedReason}
	list, err := p.core.Events(ref.Namespace).List(ctx, metav1.ListOptions{FieldSelector: selector.String()})
	if err != nil || len(list.Items) == 0 {
		return last
	}
	event := slices.MaxFunc(list.Items, func(a, b corev1.Event) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return eviction(string(event.InvolvedObject.UID), event.Message)
}
