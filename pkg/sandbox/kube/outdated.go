package kube

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	sandboxapi "sigs.k8s.io/agent-sandbox/api/v1beta1"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

// Outdated implements [sandbox.Provider].
func (p *Provider) Outdated(ctx context.Context, ref sandbox.Ref) (bool, error) {
	v, err := p.read(ctx, ref)
	if err != nil || v.sandbox == nil || !v.sandbox.warm {
		return false, err
	}
	template, err := p.templateOf(ctx, ref.Namespace, v.pool)
	return err == nil && !builtFrom(v.object, template), err
}

// builtFrom compares what a running pod cannot take up. Its labels and annotations, and the
// NetworkPolicy, follow the template by themselves.
func builtFrom(box *sandboxapi.Sandbox, template *claimapi.SandboxTemplate) bool {
	have, want := box.Spec.SandboxBlueprint, template.Spec.SandboxBlueprint

	// What agent-sandbox fills in.
	pod := want.PodTemplate.Spec
	pod.AutomountServiceAccountToken = cmp.Or(pod.AutomountServiceAccountToken, new(false))
	if pod.DNSPolicy == "" && template.Spec.NetworkPolicy == nil && template.Spec.NetworkPolicyManagement != claimapi.NetworkPolicyManagementUnmanaged {
		pod.DNSPolicy, pod.DNSConfig = corev1.DNSNone, have.PodTemplate.Spec.DNSConfig
	}

	return box.Annotations[sandboxapi.SandboxTemplateRefAnnotation] == template.Name &&
		equality.Semantic.DeepEqual(have.PodTemplate.Spec, pod) &&
		equality.Semantic.DeepEqual(have.Service, want.Service) &&
		cmp.Or(have.FailedPodPolicy, sandboxapi.FailedPodPolicyRetain) == cmp.Or(want.FailedPodPolicy, sandboxapi.FailedPodPolicyRetain) &&
		slices.EqualFunc(have.VolumeClaimTemplates, want.VolumeClaimTemplates, func(a, b sandboxapi.PersistentVolumeClaimTemplate) bool {
			return a.Name == b.Name && equality.Semantic.DeepEqual(a.Spec, b.Spec)
		})
}
