package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

// Update implements [sandbox.Provider]. It changes the claim, and agent-sandbox hands the labels
// on to the Sandbox and its pod.
func (p *Provider) Update(ctx context.Context, ref sandbox.Ref, settings sandbox.Settings) error {
	labels, lifecycle := p.installation.labels(ref, settings.Labels), lifecycleOf(settings)
	return whileRaced(func() error {
		claim, _, err := p.readClaim(ctx, ref)
		// A later expiry would give a claim that has expired a new, empty workspace.
		if err != nil || claim == nil || (view{claim: claimFactsOf(claim)}).deleting() {
			return err
		}
		own := metadataChanges{Labels: labelChanges(claim.Labels, labels)}
		pods := metadataChanges{Labels: labelChanges(claim.Spec.AdditionalPodMetadata.Labels, labels)}
		if pods.Annotations, err = p.podMarks(ctx, ref, claim); err != nil {
			return err
		}
		relabels, expires := len(own.Labels)+len(pods.Labels)+len(pods.Annotations) > 0, !equality.Semantic.DeepEqual(claim.Spec.Lifecycle, lifecycle)
		if !relabels && !expires {
			return nil
		}
		err = p.patchClaim(ctx, claim, lifecycle, own, pods)
		if relabels && expires && errors.Is(err, sandbox.ErrRefused) {
			// A label that the cluster refuses must not leave the old expiry to delete the workspace.
			return cmp.Or(p.patchClaim(ctx, claim, lifecycle, metadataChanges{}, metadataChanges{}), err)
		}
		return err
	})
}

// metadataChanges is part of a merge patch. A UID and a ResourceVersion are its conditions.
type metadataChanges struct {
	Labels          map[string]*string `json:"labels,omitempty"`
	Annotations     map[string]string  `json:"annotations,omitempty"`
	UID             types.UID          `json:"uid,omitempty"`
	ResourceVersion string             `json:"resourceVersion,omitempty"`
}

// patchClaim fails unless the claim is as it was read.
func (p *Provider) patchClaim(ctx context.Context, claim *claimapi.SandboxClaim, lifecycle *claimapi.Lifecycle, own, pods metadataChanges) error {
	own.UID, own.ResourceVersion = claim.UID, claim.ResourceVersion
	patch, err := json.Marshal(map[string]any{"metadata": own, "spec": map[string]any{"lifecycle": lifecycle, "additionalPodMetadata": pods}})
	if err != nil {
		return err
	}
	if _, err := p.claims.SandboxClaims(claim.Namespace).Patch(ctx, claim.Name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return writeFailed("patch SandboxClaim", claim.Name, err)
	}
	return nil
}

// labelChanges returns a merge patch that leaves alone the labels that others have added.
func labelChanges(have, want map[string]string) map[string]*string {
	changes := map[string]*string{}
	for key := range have {
		if _, wanted := want[key]; !wanted && isSessionLabel(key) {
			changes[key] = nil
		}
	}
	for key, value := range want {
		if old, had := have[key]; !had || old != value {
			changes[key] = &value
		}
	}
	return changes
}

func lifecycleOf(settings sandbox.Settings) *claimapi.Lifecycle {
	if settings.ExpiresAt.IsZero() {
		return nil
	}
	return &claimapi.Lifecycle{
		// Kubernetes keeps whole seconds, and the workspace must not go early.
		ShutdownTime:   new(metav1.NewTime(settings.ExpiresAt.Add(time.Second - 1).Truncate(time.Second))),
		ShutdownPolicy: cmp.Or(claimapi.ShutdownPolicy(settings.ShutdownPolicy), claimapi.ShutdownPolicyDelete),
	}
}
