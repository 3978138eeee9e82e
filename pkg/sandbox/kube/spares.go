package kube

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

var _ sandbox.Assigner = (*Provider)(nil)

// newlyAssigned is how long Watch keeps back the news that an assigned spare is still ready.
// Nobody waits for that, and it would compete with the session's first work.
const newlyAssigned = 3 * time.Second

// Assign implements [sandbox.Assigner] with one patch of the claim. It leaves the pod's marks to
// Update, as agent-sandbox, the kubelet and the network plug-in all set to work on those.
func (p *Provider) Assign(ctx context.Context, spec sandbox.Spec) error {
	var search errgroup.Group
	search.Go(func() error {
		other, err := p.madeFor(ctx, spec.Ref)
		if other != nil {
			return fmt.Errorf("%w: the session has SandboxClaim %s", sandbox.ErrNoSpare, p.installation.claimName(*other))
		}
		return err
	})
	defer func() { _ = search.Wait() }() // It matters only to a patch.
	return whileRaced(func() error {
		claim, _, err := p.readClaim(ctx, spec.AsSpare())
		if err == nil {
			err = p.checkSpare(ctx, claim)
		}
		if err := cmp.Or(err, search.Wait()); err != nil {
			return err
		}
		// A spare has no label or annotation that a session lacks, so there is none to remove.
		notes := p.installation.mark(spec.Ref)
		notes[assignedAnnotation] = time.Now().UTC().Format(time.RFC3339)
		own := metadataChanges{Labels: labelChanges(claim.Labels, p.installation.labels(spec.Ref, spec.Labels)), Annotations: notes}
		return p.patchClaim(ctx, claim, lifecycleOf(spec.Settings), own, metadataChanges{})
	})
}

// checkSpare says why a spare's claim, which may be nil, is not to be assigned.
func (p *Provider) checkSpare(ctx context.Context, claim *claimapi.SandboxClaim) error {
	if claim == nil {
		return fmt.Errorf("%w: it is gone, or has a session", sandbox.ErrNoSpare)
	}
	v := view{claim: claimFactsOf(claim)}
	if v.deleting() || !v.claim.ready.holds {
		return fmt.Errorf("%w: it is not ready", sandbox.ErrNoSpare)
	}
	var template *claimapi.SandboxTemplate
	var reading errgroup.Group
	reading.Go(func() (err error) {
		template, err = p.recentTemplate(ctx, claim.Namespace, claim.Spec.WarmPoolRef.Name)
		return err
	})
	box, err := find(ctx, "Sandbox", v.claim.sandbox, p.sandboxes.Sandboxes(claim.Namespace).Get)
	if err := cmp.Or(err, reading.Wait()); err != nil {
		return err
	}
	if box == nil || !builtFrom(box, template) {
		return fmt.Errorf("%w: it is not what its template makes now", sandbox.ErrNoSpare)
	}
	return nil
}

// recentTemplate lets the starts of a burst share one reading of a pool's template.
func (p *Provider) recentTemplate(ctx context.Context, namespace, pool string) (*claimapi.SandboxTemplate, error) {
	type templateKey types.NamespacedName
	key := templateKey{Namespace: namespace, Name: pool}
	if template, ok := p.poolFacts.Get(key); ok {
		return template.(*claimapi.SandboxTemplate), nil
	}
	template, err := p.templateOf(ctx, namespace, pool)
	if err == nil {
		p.poolFacts.Set(key, template, time.Second/2)
	}
	return template, err
}

// podMarks returns the annotations that a pod is yet to be given, if it still has a spare's.
func (p *Provider) podMarks(ctx context.Context, ref sandbox.Ref, claim *claimapi.SandboxClaim) (map[string]string, error) {
	if claim.Spec.AdditionalPodMetadata.Annotations[sessionAnnotation] == ref.Session {
		return nil, nil
	}
	facts, err := p.factsOfPool(ctx, ref.Namespace, claim.Spec.WarmPoolRef.Name)
	marked := p.newClaim(sandbox.Spec{Ref: ref})
	holdNode(marked, facts.podAnnotations)
	return marked.Spec.AdditionalPodMetadata.Annotations, err
}

// madeFor returns the Ref of the claim that has been made for an incarnation of a session, under
// whatever name, or nil. It asks the API server's cache: a record names its sandbox, so what this
// has to find is older than the record, and etcd would have to go through every sleeper.
func (p *Provider) madeFor(ctx context.Context, ref sandbox.Ref) (*sandbox.Ref, error) {
	selector := labels.Set(p.installation.labels(ref, nil))
	delete(selector, claimLabel)
	list, err := p.claims.SandboxClaims(ref.Namespace).List(ctx, metav1.ListOptions{LabelSelector: selector.String(), ResourceVersion: "0"})
	if err != nil {
		return nil, failed("list sandboxclaims", err)
	}
	for i := range list.Items {
		claim := &list.Items[i]
		if m := markOf(claim.ObjectMeta); p.installation.owns(m, ref.WithSpare(m.ref.Spare)) && claim.Name == p.installation.claimName(m.ref) {
			return &m.ref, nil
		}
	}
	return nil, nil
}

// formerSpare returns the status of a spare that was assigned to this incarnation, or a zero one.
func (p *Provider) formerSpare(ctx context.Context, ref sandbox.Ref) (status sandbox.Status, err error) {
	if ref.Spare != "" {
		return status, nil
	}
	found, err := p.madeFor(ctx, ref)
	if found == nil || found.Spare == "" {
		return status, err
	}
	v, err := p.read(ctx, *found)
	if err != nil || v.claim == nil {
		return status, err
	}
	return p.status(ctx, *found, v)
}

// createdAt is when a claim was first asked for by whom it is marked for.
func createdAt(claim *claimapi.SandboxClaim) time.Time {
	if assigned, err := time.Parse(time.RFC3339, claim.Annotations[assignedAnnotation]); err == nil {
		return assigned.UTC()
	}
	return claim.CreationTimestamp.UTC()
}
