package kube

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	sandboxapi "sigs.k8s.io/agent-sandbox/api/v1beta1"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/internal/podspec"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// Facts are the few fields of an object that a Status depends on. Watch keeps them in place of
// the objects, which are many times their size.

type claimFacts struct {
	metav1.ObjectMeta
	mark    mark
	created time.Time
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
	hostname       string
	// volumes are the names of its volume claim templates.
	volumes   []string
	keepsMore bool
	// A condition is zero if it is out of date.
	ready, suspended, scheduled condition
}

type podFacts struct {
	metav1.ObjectMeta
	mark  mark
	owner owner
	ip    string
	node  string
	ready bool
	// address is Status.Address.
	address string
	// trouble is the kubelet's word on a container that does not start.
	trouble  string
	volatile bool
	restarts int32
	ended    sandbox.Ending
}

type volumeFacts struct {
	metav1.ObjectMeta
	owner owner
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
		created:    createdAt(claim),
		sandbox:    claim.Status.SandboxStatus.Name,
		ready:      conditionOf(meta.FindStatusCondition(claim.Status.Conditions, string(sandboxapi.SandboxConditionReady))),
	}
}

func sandboxFactsOf(box *sandboxapi.Sandbox) *sandboxFacts {
	// A fence that cannot be read counts as none, and the next call replaces it.
	fence, err := strconv.ParseUint(box.Annotations[fenceAnnotation], 10, 64)
	if err != nil {
		fence = 0
	}
	// New labels raise the generation too, but only a suspend or resume undoes what held before.
	modeSince, _ := strconv.ParseInt(box.Annotations[modeSinceAnnotation], 10, 64)
	current := func(kind sandboxapi.ConditionType) condition {
		c := meta.FindStatusCondition(box.Status.Conditions, string(kind))
		if c != nil && (c.ObservedGeneration == box.Generation || c.Status == metav1.ConditionTrue && c.ObservedGeneration >= modeSince) {
			return conditionOf(c)
		}
		return condition{}
	}
	facts := &sandboxFacts{
		ObjectMeta:     identityOf(box.ObjectMeta),
		owner:          ownerOf(box),
		fence:          fence,
		warm:           box.Labels[sandboxapi.SandboxLaunchTypeLabel] == sandboxapi.SandboxLaunchTypeWarm,
		suspend:        box.Spec.OperatingMode == sandboxapi.SandboxOperatingModeSuspended,
		replacesFailed: box.Spec.FailedPodPolicy == sandboxapi.FailedPodPolicyRecreate,
		podIPs:         box.Status.PodIPs,
		hostname:       box.Status.ServiceFQDN,
		volumes:        volumeNames(box.Spec.VolumeClaimTemplates),
		ready:          current(sandboxapi.SandboxConditionReady),
		suspended:      current(sandboxapi.SandboxConditionSuspended),
	}
	facts.keepsMore = podspec.KeepsMore(box.Spec.PodTemplate.Spec, facts.volumes...)
	if !facts.suspend {
		facts.scheduled = current(sandboxapi.SandboxConditionPodScheduled)
	}
	return facts
}

func podFactsOf(pod *corev1.Pod) *podFacts {
	_, runner := runnerOf(pod)
	return &podFacts{
		volatile:   podspec.Volatile(pod.Spec),
		restarts:   runner.RestartCount,
		ended:      endingOf(pod),
		ObjectMeta: identityOf(pod.ObjectMeta),
		mark:       markOf(pod.ObjectMeta),
		owner:      ownerOf(pod),
		ip:         pod.Status.PodIP,
		node:       pod.Spec.NodeName,
		address:    podspec.RunnerAddress(pod),
		trouble:    troubleOf(pod),
		ready: pod.Status.Phase == corev1.PodRunning && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		}),
	}
}

func troubleOf(pod *corev1.Pod) string {
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := container.State.Waiting; waiting != nil && waiting.Message != "" {
			return fmt.Sprintf("%.1024s", waiting.Message)
		}
	}
	return ""
}

func volumeFactsOf(volume *corev1.PersistentVolumeClaim) *volumeFacts {
	return &volumeFacts{ObjectMeta: identityOf(volume.ObjectMeta), owner: ownerOf(volume)}
}

// factsOf may be handed its own result, as an informer's transform is.
func factsOf(object any) any {
	switch object := object.(type) {
	case *claimapi.SandboxClaim:
		return claimFactsOf(object)
	case *sandboxapi.Sandbox:
		return sandboxFactsOf(object)
	case *corev1.Pod:
		return podFactsOf(object)
	case *corev1.PersistentVolumeClaim:
		return volumeFactsOf(object)
	case listedFacts:
		return object.Object
	}
	return object
}

func identityOf(object metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace:         object.Namespace,
		Name:              object.Name,
		UID:               object.UID,
		ResourceVersion:   object.ResourceVersion,
		Generation:        object.Generation,
		CreationTimestamp: object.CreationTimestamp,
		DeletionTimestamp: object.DeletionTimestamp,
	}
}

func ownerOf(object metav1.Object) owner {
	if ref := metav1.GetControllerOfNoCopy(object); ref != nil {
		return owner{name: ref.Name, uid: ref.UID}
	}
	return owner{}
}

func conditionOf(c *metav1.Condition) condition {
	if c == nil {
		return condition{}
	}
	if c.Status == metav1.ConditionTrue {
		return condition{holds: true}
	}
	return condition{reason: c.Reason, message: c.Message}
}
