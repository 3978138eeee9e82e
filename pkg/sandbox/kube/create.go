package kube

import (
	"context"
	"fmt"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	sandboxapi "sigs.k8s.io/agent-sandbox/api/v1beta1"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

// Create implements [sandbox.Provider].
func (p *Provider) Create(ctx context.Context, spec sandbox.Spec) (sandbox.Status, error) {
	if spec.Namespace == "" || len(spec.Pools) == 0 {
		return sandbox.Status{}, fmt.Errorf("%w: a sandbox needs a namespace and a pool", sandbox.ErrRefused)
	}
	var obstacle error
	var preparing sync.WaitGroup
	claim := p.newClaim(spec)
	preparing.Go(func() { obstacle = p.prepare(ctx, spec, claim) })
	former, err := p.formerSpare(ctx, spec.Ref)
	if preparing.Wait(); err != nil || former.Phase != "" {
		return former, err
	}
	if obstacle == nil {
		created, err := p.claims.SandboxClaims(spec.Namespace).Create(ctx, claim, metav1.CreateOptions{})
		if err == nil {
			return view{claim: claimFactsOf(created)}.status(spec.Ref), nil
		}
		if !apierrors.IsAlreadyExists(err) {
			return sandbox.Status{}, failed("create SandboxClaim "+claim.Name, err)
		}
	}

	// Whatever is in the way, an earlier call may have made the sandbox.
	v, err := p.read(ctx, spec.Ref)
	switch {
	case err != nil:
		return sandbox.Status{}, err
	case v.foreign:
		return sandbox.Status{}, taken("SandboxClaim", claim)
	case v.claim != nil:
		return p.status(ctx, spec.Ref, v)
	case obstacle == nil || v.pod != nil:
		return sandbox.Status{}, fmt.Errorf("create SandboxClaim %s: an earlier one was still being deleted", claim.Name)
	}
	return sandbox.Status{}, obstacle
}

func (p *Provider) newClaim(spec sandbox.Spec) *claimapi.SandboxClaim {
	claim := &claimapi.SandboxClaim{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:   spec.Namespace,
			Name:        p.installation.claimName(spec.Ref),
			Labels:      p.installation.labels(spec.Ref, spec.Labels),
			Annotations: p.installation.mark(spec.Ref),
		},
		Spec: claimapi.SandboxClaimSpec{
			Lifecycle: lifecycleOf(spec.Settings),
			AdditionalPodMetadata: sandboxapi.PodMetadata{
				Labels:      p.installation.labels(spec.Ref, spec.Labels),
				Annotations: p.installation.mark(spec.Ref),
			},
		},
	}
	claim.Labels[sandboxapi.CreatedByLabel] = createdBy
	for _, variable := range spec.Env {
		// Kubernetes would expand $(NAME), which may be a Secret's value. It reads $$ as $.
		value := strings.ReplaceAll(variable.Value, "$", "$$")
		claim.Spec.Env = append(claim.Spec.Env, claimapi.EnvVar{Name: variable.Name, Value: value, ContainerName: variable.ContainerName})
	}
	return claim
}

// prepare gives a claim its pool and volumes, and says why it must not be made.
func (p *Provider) prepare(ctx context.Context, spec sandbox.Spec, claim *claimapi.SandboxClaim) error {
	pool, err := p.choosePool(ctx, spec.Namespace, spec.Pools)
	if err != nil {
		return err
	}
	claim.Spec.WarmPoolRef.Name = pool
	if !spec.OnDemand && len(spec.Volumes) == 0 {
		facts, err := p.factsOfPool(ctx, spec.Namespace, pool)
		if err != nil {
			return err
		}
		holdNode(claim, facts.podAnnotations)
		return p.checkNamesFree(ctx, claim, facts.volumes)
	}

	template, err := p.templateOf(ctx, spec.Namespace, pool)
	if err != nil {
		return err
	}
	holdNode(claim, template.Spec.PodTemplate.ObjectMeta.Annotations)
	if claim.Spec.VolumeClaimTemplates, err = volumeClaims(spec.Volumes, template); err != nil {
		return fmt.Errorf("%w: %w", sandbox.ErrRefused, err)
	}
	if spec.OnDemand {
		if claim.Spec.WarmPoolRef.Name, err = p.emptyPool(ctx, template); err != nil {
			return err
		}
	}
	return p.checkNamesFree(ctx, claim, volumeNames(template.Spec.VolumeClaimTemplates, claim.Spec.VolumeClaimTemplates))
}

// checkNamesFree looks for the pod and volumes that a cold start would make. agent-sandbox adopts
// those that carry its labels, and it mounts a volume even as it declines to adopt it.
func (p *Provider) checkNamesFree(ctx context.Context, claim *claimapi.SandboxClaim, volumes []string) error {
	pod, found, err := p.readParts(ctx, claim.Namespace, claim.Name, true, volumes)
	if err != nil {
		return err
	}
	if pod != nil {
		return taken("pod", pod)
	}
	for _, volume := range found {
		if volume != nil {
			return taken("PersistentVolumeClaim", volume)
		}
	}
	return nil
}

// taken is the error for an object that is in the way.
func taken(kind string, object metav1.Object) error {
	if object.GetDeletionTimestamp() != nil {
		return fmt.Errorf("%s %s/%s is still being deleted", kind, object.GetNamespace(), object.GetName())
	}
	return fmt.Errorf("%w: %s %s/%s belongs to someone else", sandbox.ErrRefused, kind, object.GetNamespace(), object.GetName())
}

// stayPut asks the Cluster Autoscaler and Karpenter not to move a pod, which would end its work.
// It goes on claims, not on templates, so that a pool's members pin no node. Nor do spares.
var stayPut = map[string]string{
	"cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
	"karpenter.sh/do-not-disrupt":                    "true",
}

// holdNode leaves the last word to the template: agent-sandbox refuses a claim that contradicts it.
func holdNode(claim *claimapi.SandboxClaim, templates map[string]string) {
	for key, value := range stayPut {
		if _, decided := templates[key]; !decided && !markOf(claim.ObjectMeta).ref.IsSpare() {
			claim.Spec.AdditionalPodMetadata.Annotations[key] = value
		}
	}
}
