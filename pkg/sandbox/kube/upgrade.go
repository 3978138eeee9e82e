package kube

import (
	"context"
	"slices"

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
		changes = err == nil && !equality.Semantic.DeepEqual(patched.Spec.PodTemplate.Spec, v.object.Spec.PodTemplate.Spec)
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
	// The new image may be in a registry that the old one was not.
	secrets := slices.Clone(have.ImagePullSecrets)
	for _, secret := range want.ImagePullSecrets {
		if !slices.Contains(secrets, secret) {
			secrets = append(secrets, secret)
		}
	}
	if len(edits) > 0 && len(secrets) > len(have.ImagePullSecrets) {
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
