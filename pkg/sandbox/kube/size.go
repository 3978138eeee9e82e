package kube

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

// shrunkRequests are the most that each container of a shrunk pod requests. Kubernetes resizes
// no other resource.
var shrunkRequests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1m"), corev1.ResourceMemory: resource.MustParse("8Mi")}

// sizes are the resources of a pod's containers, by name.
type sizes map[string]corev1.ResourceRequirements

// resizable returns the containers that last as long as the pod, by their JSON pointers.
func resizable(pod *corev1.Pod) map[string]corev1.Container {
	containers := map[string]corev1.Container{}
	for i, container := range pod.Spec.Containers {
		containers[fmt.Sprintf("/spec/containers/%d", i)] = container
	}
	for i, container := range pod.Spec.InitContainers {
		if policy := container.RestartPolicy; policy != nil && *policy == corev1.ContainerRestartPolicyAlways {
			containers[fmt.Sprintf("/spec/initContainers/%d", i)] = container
		}
	}
	return containers
}

func sizesOf(pod *corev1.Pod) sizes {
	all := sizes{}
	for _, container := range resizable(pod) {
		all[container.Name] = container.Resources
	}
	return all
}

func (s sizes) copyOf(container string) corev1.ResourceRequirements {
	size := s[container]
	return *size.DeepCopy()
}

func (s sizes) shrunk(pod *corev1.Pod) (sizes, error) {
	if pod.Status.QOSClass == corev1.PodQOSGuaranteed {
		return nil, fmt.Errorf("%w: it is Guaranteed, so its requests must equal its limits", sandbox.ErrNoResize)
	}
	shrunk := sizes{}
	for _, container := range resizable(pod) {
		size := s.copyOf(container.Name)
		for name, least := range shrunkRequests {
			if least.Cmp(size.Requests[name]) < 0 && !restartsFor(container, name) {
				size.Requests[name] = least
			}
		}
		shrunk[container.Name] = size
	}
	return shrunk, nil
}

// with gives one container a size. Its request keeps its share of its limit, and so the pod its
// class and the operator's choice of how far to overcommit. With no limit, the size is the request.
func (s sizes) with(pod *corev1.Pod, wanted sandbox.Size) (sizes, error) {
	i := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == wanted.Container })
	if i < 0 {
		return nil, fmt.Errorf("%w: it has no container %s", sandbox.ErrNoResize, wanted.Container)
	}
	size := s.copyOf(wanted.Container)
	for name, amount := range map[corev1.ResourceName]*resource.Quantity{
		corev1.ResourceCPU:    resource.NewMilliQuantity(wanted.MilliCPU, resource.DecimalSI),
		corev1.ResourceMemory: resource.NewQuantity(wanted.Memory, resource.BinarySI),
	} {
		switch request, limit := size.Requests[name], size.Limits[name]; {
		case amount.IsZero():
		case restartsFor(pod.Spec.Containers[i], name):
			return nil, fmt.Errorf("%w: its template's resizePolicy would restart it for a change of %s", sandbox.ErrNoResize, name)
		case !limit.IsZero():
			size.Requests[name], size.Limits[name] = scaled(name, *amount, request.AsApproximateFloat64()/limit.AsApproximateFloat64()), *amount
		case !request.IsZero():
			size.Requests[name] = *amount
		default:
			// Kubernetes would not let it be taken back, should the node have no room.
			return nil, fmt.Errorf("%w: its template has no request or limit of %s to change", sandbox.ErrNoResize, name)
		}
	}
	changed := maps.Clone(s)
	changed[wanted.Container] = size
	return changed, nil
}

func scaled(name corev1.ResourceName, amount resource.Quantity, share float64) resource.Quantity {
	if name == corev1.ResourceCPU {
		return *resource.NewMilliQuantity(int64(math.Ceil(float64(amount.MilliValue())*share)), amount.Format)
	}
	return *resource.NewQuantity(int64(math.Ceil(float64(amount.Value())*share)), amount.Format)
}

func restartsFor(container corev1.Container, name corev1.ResourceName) bool {
	return slices.Contains(container.ResizePolicy, corev1.ContainerResizePolicy{ResourceName: name, RestartPolicy: corev1.RestartContainer})
}

// edits returns those that give a pod these sizes.
func (s sizes) edits(pod *corev1.Pod) (edits []edit) {
	for pointer, container := range resizable(pod) {
		if !sameSize(container.Resources, s[container.Name]) {
			edits = append(edits, set(pointer+"/resources", s[container.Name]))
		}
	}
	return edits
}

func sameSize(a, b corev1.ResourceRequirements) bool {
	for name := range shrunkRequests {
		if !a.Requests[name].Equal(b.Requests[name]) || !a.Limits[name].Equal(b.Limits[name]) {
			return false
		}
	}
	return true
}

// reportsSizes is false on a node that cannot resize, and so will never answer.
func reportsSizes(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Resources != nil })
}

// nodesAnswer says whether the node has given a pod the size in its spec, or else why it will not.
func nodesAnswer(pod *corev1.Pod) (granted bool, refusal error) {
	// Before Kubernetes 1.34, a status does not say which generation it is of.
	current := func(observed int64) bool { return observed == 0 || observed >= pod.Generation }
	for _, c := range pod.Status.Conditions {
		switch pending := c.Type == corev1.PodResizePending; {
		case c.Status != corev1.ConditionTrue || !current(c.ObservedGeneration):
		case pending && c.Reason == corev1.PodReasonInfeasible:
			return false, fmt.Errorf("%w on the node %s: %.512s", sandbox.ErrNeverRoom, pod.Spec.NodeName, c.Message)
		case pending:
			return false, fmt.Errorf("%w on the node %s: %.512s", sandbox.ErrNoRoom, pod.Spec.NodeName, c.Message)
		case c.Type == corev1.PodResizeInProgress && c.Reason == corev1.PodReasonError:
			return false, fmt.Errorf("%w: %.512s", sandbox.ErrNoResize, c.Message)
		}
	}
	wanted := sizesOf(pod)
	behind := slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(s corev1.ContainerStatus) bool {
		return s.State.Running != nil && !sameSize(wanted[s.Name], *cmp.Or(s.Resources, &corev1.ResourceRequirements{}))
	})
	return !behind && current(pod.Status.ObservedGeneration), nil
}
