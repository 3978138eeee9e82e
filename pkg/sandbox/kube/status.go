package kube

import (
	"cmp"
	"slices"

	sandboxapi "sigs.k8s.io/agent-sandbox/api/v1beta1"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

// view is what is known of one sandbox's objects, each nil if it is missing. They may have been
// read at different times.
type view struct {
	claim   *claimFacts
	sandbox *sandboxFacts
	pod     *podFacts
	// foreign reports that someone else's claim has the name.
	foreign bool
}

// setSandbox and setPod ignore an object that has the right name and another owner.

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

func (v view) deleting() bool {
	return v.claim == nil || v.claim.DeletionTimestamp != nil || v.sandbox != nil && v.sandbox.DeletionTimestamp != nil
}

func (v view) status(ref sandbox.Ref) sandbox.Status {
	status := sandbox.Status{Ref: ref}
	if box := v.sandbox; box != nil {
		status.Name, status.UID, status.Generation, status.Warm = box.Name, string(box.UID), box.Generation, box.warm
	}
	if v.pod != nil {
		status.PodUID = string(v.pod.UID)
	}
	status.Phase, status.Message = v.phase()
	return status
}

func (v view) phase() (sandbox.Phase, string) {
	switch {
	case v.claim == nil && v.pod == nil:
		return sandbox.PhaseAbsent, ""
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
	case "InvalidMetadata", "EnvVarsInjectionRejected", "VolumeClaimTemplatesError", claimapi.ClaimExpiredReason:
		return sandbox.PhaseRefused, ready.message
	default:
		return sandbox.PhasePending, cmp.Or(ready.message, "waiting for agent-sandbox to bind a Sandbox to the claim")
	}
}

func (v view) runningPhase() (sandbox.Phase, string) {
	box := v.sandbox
	livePod := v.pod != nil && v.pod.DeletionTimestamp == nil
	// The address tells the pod that the controller saw from an earlier one of the same name.
	if box.ready.holds && livePod && v.pod.ready && slices.Contains(box.podIPs, v.pod.ip) {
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
	if box.scheduled.message != "" && box.scheduled.reason != sandboxapi.SandboxReasonPodAbsent {
		message += "; " + box.scheduled.message
	}
	return sandbox.PhasePending, message
}
