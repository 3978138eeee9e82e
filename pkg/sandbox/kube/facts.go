package kube

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	sandboxapi "sigs.k8s.io/agent-sandbox/api/v1beta1"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"
)

// Facts are the few fields of an object that a Status depends on. Watch keeps them in place of
// the objects, which are many times their size.

type claimFacts struct {
	metav1.ObjectMeta
	mark mark
	// sandbox is the name of the bound Sandbox.
	sandbox string
	ready   condition
}

type sandboxFacts struct {
	metav1.ObjectMeta
	owner          owner
	fence          uint64
	warm           bool
	suspend        bool
	replacesFailed bool
	podIPs         []string
	// A condition is zero unless it is about the current generation.
	ready, suspended, scheduled condition
}

type podFacts struct {
	metav1.ObjectMeta
	mark  mark
	owner owner
	ip    string
	ready bool
}

type owner struct {
	name string
	uid  types.UID
}

type condition struct {
	holds           bool
	reason, message string
}

func claimFactsOf(claim *claimapi.SandboxClaim) *claimFacts {
	return &claimFacts{
		ObjectMeta: identityOf(claim.ObjectMeta),
		mark:       markOf(claim.ObjectMeta),
		sandbox:    claim.Status.SandboxStatus.Name,
		ready:      conditionOf(claim.Status.Conditions, sandboxapi.SandboxConditionReady, claim.Generation),
	}
}

func sandboxFactsOf(box *sandboxapi.Sandbox) *sandboxFacts {
	// A fence that cannot be read counts as none, and the next call replaces it.
	fence, err := strconv.ParseUint(box.Annotations[fenceAnnotation], 10, 64)
	if err != nil {
		fence = 0
	}
	facts := &sandboxFacts{
		ObjectMeta:     identityOf(box.ObjectMeta),
		owner:          ownerOf(box),
		fence:          fence,
		warm:           box.Labels[sandboxapi.SandboxLaunchTypeLabel] == sandboxapi.SandboxLaunchTypeWarm,
		suspend:        box.Spec.OperatingMode == sandboxapi.SandboxOperatingModeSuspended,
		replacesFailed: box.Spec.FailedPodPolicy == sandboxapi.FailedPodPolicyRecreate,
		podIPs:         box.Status.PodIPs,
		ready:          conditionOf(box.Status.Conditions, sandboxapi.SandboxConditionReady, box.Generation),
		suspended:      conditionOf(box.Status.Conditions, sandboxapi.SandboxConditionSuspended, box.Generation),
	}
	if !facts.suspend {
		facts.scheduled = conditionOf(box.Status.Conditions, sandboxapi.SandboxConditionPodScheduled, box.Generation)
	}
	return facts
}

func podFactsOf(pod *corev1.Pod) *podFacts {
	return &podFacts{
		ObjectMeta: identityOf(pod.ObjectMeta),
		mark:       markOf(pod.ObjectMeta),
		owner:      ownerOf(pod),
		ip:         pod.Status.PodIP,
		ready: pod.Status.Phase == corev1.PodRunning && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		}),
	}
}

// toFacts is the informers' transform, which may be handed its own result.
func toFacts(object any) (any, error) {
	switch object := object.(type) {
	case *claimapi.SandboxClaim:
		return claimFactsOf(object), nil
	case *sandboxapi.Sandbox:
		return sandboxFactsOf(object), nil
	case *corev1.Pod:
		return podFactsOf(object), nil
	}
	return object, nil
}

func identityOf(object metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace:         object.Namespace,
		Name:              object.Name,
		UID:               object.UID,
		ResourceVersion:   object.ResourceVersion,
		Generation:        object.Generation,
		DeletionTimestamp: object.DeletionTimestamp,
	}
}

func ownerOf(object metav1.Object) owner {
	if ref := metav1.GetControllerOfNoCopy(object); ref != nil {
		return owner{name: ref.Name, uid: ref.UID}
	}
	return owner{}
}

func conditionOf(conditions []metav1.Condition, kind sandboxapi.ConditionType, generation int64) condition {
	c := meta.FindStatusCondition(conditions, string(kind))
	if c == nil || c.ObservedGeneration != generation {
		return condition{}
	}
	if c.Status == metav1.ConditionTrue {
		return condition{holds: true}
	}
	return condition{reason: c.Reason, message: c.Message}
}
