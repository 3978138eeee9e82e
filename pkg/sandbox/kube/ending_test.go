package kube

import (
	"net/http"
	"path"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/lullwake/lullwake/internal/podspec"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

func TestEndings(t *testing.T) {
	o := readyObjects()
	killed := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		Reason: "OOMKilled", ExitCode: 137, FinishedAt: metav1.NewTime(time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)),
	}}
	o.pod.Spec.Containers = []corev1.Container{{Name: "side"}, {Name: "main", Command: []string{podspec.RunnerPath, "serve"}}}
	o.pod.Spec.Containers[1].Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("1Gi")}
	o.pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main"}, {Name: "side", RestartCount: 3, LastTerminationState: killed}}
	require.Zero(t, o.status().Ended, "another container's end is not the runner's")
	require.Zero(t, o.status().Restarts)

	o.pod.Status.ContainerStatuses[0] = corev1.ContainerStatus{Name: "main", RestartCount: 1, LastTerminationState: killed}
	require.EqualValues(t, 1, o.status().Restarts)
	require.Equal(t, sandbox.Ending{
		PodUID: "pod", OutOfMemory: true,
		Message: "the container main ran out of memory (OOMKilled) under its limit of 1Gi, at 2030-01-02T03:04:05Z",
	}, o.status().Ended)

	o.pod.DeletionTimestamp = new(metav1.Now())
	require.Zero(t, o.status().Ended, "an earlier end does not explain a deletion")
	o.pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Message: "preempted"}}
	require.Equal(t, sandbox.Ending{PodUID: "pod", Message: "the pod was evicted: preempted"}, o.status().Ended)
}

func TestAnEvictionOutlastsItsPod(t *testing.T) {
	for want, events := range map[sandbox.Ending]http.HandlerFunc{
		{PodUID: "later", Message: "the pod was evicted: full"}: answer(http.StatusOK, corev1.EventList{Items: []corev1.Event{
			{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.Now()}, InvolvedObject: corev1.ObjectReference{UID: "later"}, Message: "full "},
			{InvolvedObject: corev1.ObjectReference{UID: "later"}, Message: "nearly full"},
		}}),
		// An installation with the Role of an earlier release.
		{}: fail(apierrors.NewForbidden(schema.GroupResource{}, "", nil)),
	} {
		require.Equal(t, want, providerFor(t, events).Eviction(t.Context(), testRef, "later"))
	}
}

// Every wake reads a sandbox that has no pod yet, and a list of events reads all of a namespace's.
func TestAStatusReadsNoEvents(t *testing.T) {
	o := readyObjects()
	o.say("Ready", metav1.ConditionFalse, "DependenciesNotReady", "Pod does not exist")
	p := providerFor(t, func(w http.ResponseWriter, r *http.Request) {
		assert.NotContains(t, r.URL.Path, "/events")
		fail(apierrors.NewNotFound(schema.GroupResource{}, path.Base(r.URL.Path)))(w, r)
	})
	status, err := p.status(t.Context(), testRef, view{claim: claimFactsOf(o.claim), sandbox: sandboxFactsOf(o.box)})
	require.NoError(t, err)
	require.Equal(t, sandbox.PhasePending, status.Phase)
}
