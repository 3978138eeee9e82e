package kube

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	sandboxapi "sigs.k8s.io/agent-sandbox/api/v1beta1"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/internal/podspec"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

var _ sandbox.Upgrader = (*Provider)(nil)

// CanUpgrade implements [sandbox.Upgrader]. It tries the change in a dry run, because the cluster
// may refuse the image, or rewrite it to the one that the Sandbox has.
func (p *Provider) CanUpgrade(ctx context.Context, ref sandbox.Ref) (bool, error) {
	var changes bool
	err := whileRaced(func() error {
		v, err := p.read(ctx, ref)
		if err != nil || v.sandbox == nil || v.deleting() {
			return err
		}
		if podspec.Volatile(v.object.Spec.PodTemplate.Spec, v.sandbox.volumes...) {
			return nil
		}
		upgrade, err := p.upgrade(ctx, v)
		if len(upgrade) == 0 {
			return err
		}
		patched, err := p.patchSandbox(ctx, v.object, upgrade, metav1.DryRunAll)
		if err == nil {
			before, after := v.object.Spec.PodTemplate.Spec, patched.Spec.PodTemplate.Spec
			changes = len(podspec.NewerImages(before, after)) > 0
		}
		return err
	})
	return changes, err
}

// upgrade returns the edits that give a Sandbox's next pod the runner that its template has now.
// agent-sandbox itself never carries a template's containers over to a Sandbox that exists.
func (p *Provider) upgrade(ctx context.Context, v view) ([]edit, error) {
	const at = "/spec/podTemplate/spec"
	template, err := p.currentTemplate(ctx, v)
	if template == nil {
		return nil, err
	}
	have, want := v.object.Spec.PodTemplate.Spec, template.Spec.PodTemplate.Spec
	var edits []edit
	for pointer, image := range podspec.NewerImages(have, want) {
		edits = append(edits, set(at+pointer, image))
	}
	// The new image may be in a registry that the old one was not, and its secret may come later.
	secrets := slices.Clone(have.ImagePullSecrets)
	for _, secret := range want.ImagePullSecrets {
		if !slices.Contains(secrets, secret) {
			secrets = append(secrets, secret)
		}
	}
	if len(secrets) > len(have.ImagePullSecrets) {
		edits = append(edits, set(at+"/imagePullSecrets", secrets))
	}
	return edits, nil
}

// currentTemplate is the one that the Sandbox was built from, or if that is gone, the one that its
// pool has now. It is nil if there is neither.
func (p *Provider) currentTemplate(ctx context.Context, v view) (*claimapi.SandboxTemplate, error) {
	namespace := v.object.Namespace
	if name := v.object.Annotations[sandboxapi.SandboxTemplateRefAnnotation]; name != "" {
		if template, err := find(ctx, "SandboxTemplate", name, p.claims.SandboxTemplates(namespace).Get); template != nil || err != nil {
			return template, err
		}
	}
	template, err := p.templateOf(ctx, namespace, v.pool)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return template, err
}

// Outdated implements [sandbox.Provider].
func (p *Provider) Outdated(ctx context.Context, ref sandbox.Ref) (bool, error) {
	v, err := p.read(ctx, ref)
	if err != nil || v.sandbox == nil || !v.sandbox.warm && ref.Spare == "" {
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
