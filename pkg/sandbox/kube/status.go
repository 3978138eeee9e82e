package kube

import (
	"cmp"
	"slices"

	sandboxapi "sigs.k8s.io/agent-sandbox/api/v1beta1"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/pkg/sandbox"
	"github.com/lullwake/lullwake/pkg/sandbox/internal/naming"
)

// view is what is known of one sandbox's objects, each nil if it is missing. They may have been
// read at different times.
type view struct {
	claim   *claimFacts
	sandbox *sandboxFacts
	pod     *podFacts
	// storage is Status.Storage.
	storage string
	// foreign reports that someone else's claim has the name.
	foreign bool
	// object is the whole Sandbox, and pool is the claim's. Watch keeps neither.
	object *sandboxapi.Sandbox
	pool   string
}

// These ignore an object that has the right name and another owner.

func (v *view) setSandbox(box *sandboxFacts) {
	if box != nil && box.owner.uid == v.claim.UID {
		v.sandbox = box
	}
}

func (v *view) setPod(pod *podFacts) {
	if pod != nil && v.sandbox != nil && pod.owner.uid == v.sandbox.UID {
		v.pod = pod
	}
}

// setVolumes takes one entry for each of the Sandbox's volumes.
func (v *view) setVolumes(volumes []*volumeFacts) {
	v.storage = ""
	var uids string
	for _, volume := range volumes {
		switch {
		case volume != nil && volume.owner.uid == v.sandbox.UID:
			uids += string(volume.UID) + " "
		case v.sandbox.suspend:
			// agent-sandbox does not watch volumes, so it would replace this one only at the resume.
			uids += "missing "
		default:
			return
		}
	}
	if uids != "" {
		v.storage = naming.Digested("", uids)
	}
}

func (v view) deleting() bool {
	return v.claim == nil || v.claim.DeletionTimestamp != nil || v.expired() || v.sandbox != nil && v.sandbox.DeletionTimestamp != nil
}

// expired reports that the workspace is gone or going, though the policy Retain keeps the claim.
func (v view) expired() bool {
	return v.claim != nil && v.claim.ready.reason == claimapi.ClaimExpiredReason
}

func (v view) status(ref sandbox.Ref) sandbox.Status {
	status := sandbox.Status{Ref: ref}
	if box := v.sandbox; box != nil {
		status.Name, status.UID, status.Generation, status.Warm = box.Name, string(box.UID), box.Generation, box.warm || ref.Spare != ""
		status.Storage, status.Hostname, status.KeepsMore = v.storage, box.hostname, box.keepsMore
	}
	if v.pod != nil {
		status.PodUID, status.Created = string(v.pod.UID), v.pod.CreationTimestamp.UTC()
		status.Volatile, status.Restarts, status.Ended = v.pod.volatile, v.pod.restarts, v.pod.ended
	}
	if v.claim != nil {
		status.Created = v.claim.created
	}
	if status.Phase, status.Message = v.phase(); status.Phase == sandbox.PhaseReady {
		status.Node, status.Address = v.pod.node, v.pod.address
	}
	return status
}

func (v view) phase() (sandbox.Phase, string) {
	switch {
	case v.claim == nil && v.pod == nil:
		return sandbox.PhaseAbsent, ""
	case v.expired():
		return sandbox.PhaseDeleting, v.claim.ready.message
	case v.deleting():
		return sandbox.PhaseDeleting, ""
	case v.sandbox == nil:
		return v.unboundPhase()
	case v.sandbox.ready.reason == sandboxapi.SandboxReasonExpired:
		return sandbox.PhaseRefused, v.sandbox.ready.message
	case !v.sandbox.suspend:
		return v.runningPhase()
	case v.sandbox.suspended.holds && v.pod == nil:
		return sandbox.PhaseSuspended, ""
	}
	return sandbox.PhaseSuspending, v.sandbox.suspended.message
}

func (v view) unboundPhase() (sandbox.Phase, string) {
	switch ready := v.claim.ready; ready.reason {
	case "InvalidMetadata", "EnvVarsInjectionRejected", "VolumeClaimTemplatesError":
		return sandbox.PhaseRefused, ready.message
	default:
		return sandbox.PhasePending, cmp.Or(ready.message, "waiting for agent-sandbox to bind a Sandbox to the claim")
	}
}

// podServes reports whether the pod is ready. Its address tells the pod that the controller saw
// from an earlier one of the same name, and its mark shows that it has left its pool.
func (v view) podServes() bool {
	box, pod := v.sandbox, v.pod
	return box.ready.holds && pod != nil && pod.DeletionTimestamp == nil && pod.ready &&
		slices.Contains(box.podIPs, pod.ip) && pod.mark.shows(v.claim.mark)
}

func (v view) runningPhase() (sandbox.Phase, string) {
	box := v.sandbox
	livePod := v.pod != nil && v.pod.DeletionTimestamp == nil
	if v.podServes() {
		if v.storage == "" && len(box.volumes) > 0 {
			return sandbox.PhasePending, "waiting for the volumes"
		}
		return sandbox.PhaseReady, ""
	}
	message := cmp.Or(box.ready.message, "waiting for the pod")
	switch box.ready.reason {
	case sandboxapi.SandboxReasonInvalidConfiguration, sandboxapi.SandboxReasonMultiplePods:
		return sandbox.PhaseRefused, message
	case sandboxapi.SandboxReasonPodSucceeded, sandboxapi.SandboxReasonPodFailed:
		replaced := box.replacesFailed && box.ready.reason == sandboxapi.SandboxReasonPodFailed
		if livePod && !replaced {
			return sandbox.PhaseRefused, message
		}
	}
	saysNothing := []string{sandboxapi.SandboxReasonPodAbsent, sandboxapi.SandboxReasonPodSchedulingUnknown}
	if box.scheduled.message != "" && !slices.Contains(saysNothing, box.scheduled.reason) {
		message += "; " + box.scheduled.message
	}
	if livePod && v.pod.trouble != "" {
		message += "; " + v.pod.trouble
	}
	return sandbox.PhasePending, message
}
