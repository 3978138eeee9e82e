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
		own, pods := labelChanges(claim.Labels, labels), labelChanges(claim.Spec.AdditionalPodMetadata.Labels, labels)
		relabels, expires := len(own)+len(pods) > 0, !equality.Semantic.DeepEqual(claim.Spec.Lifecycle, lifecycle)
		if !relabels && !expires {
			return nil
		}
		err = p.patchClaim(ctx, claim, lifecycle, own, pods)
		if relabels && expires && errors.Is(err, sandbox.ErrRefused) {
			// A label that the cluster refuses must not leave the old expiry to delete the workspace.
			none := map[string]*string{}
			return cmp.Or(p.patchClaim(ctx, claim, lifecycle, none, none), err)
		}
		return err
	})
}

func (p *Provider) patchClaim(ctx context.Context, claim *claimapi.SandboxClaim, lifecycle *claimapi.Lifecycle, own, pods map[string]*string) error {
	patch, err := json.Marshal(map[string]any{
		"metadata": map[string]any{"uid": claim.UID, "resourceVersion": claim.ResourceVersion, "labels": own},
		"spec":     map[string]any{"lifecycle": lifecycle, "additionalPodMetadata": map[string]any{"labels": pods}},
	})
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
