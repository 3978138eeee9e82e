package kube

import (
	"context"
	"encoding/json"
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

// Assign implements [sandbox.Assigner] with one patch of the claim.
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
		v, err := p.read(ctx, spec.AsSpare())
		switch {
		case err != nil:
			return err
		case v.deleting():
			return fmt.Errorf("%w: it is gone, or has a session", sandbox.ErrNoSpare)
		case v.sandbox == nil || !v.sandbox.ready.holds:
			return fmt.Errorf("%w: it is not ready", sandbox.ErrNoSpare)
		}
		template, err := p.templateOf(ctx, spec.Namespace, v.pool)
		switch {
		case err != nil:
			return err
		case !builtFrom(v.object, template):
			return fmt.Errorf("%w: its template has changed", sandbox.ErrNoSpare)
		}
		if err := search.Wait(); err != nil {
			return err
		}
		marked := p.newClaim(spec)
		marked.Annotations[assignedAnnotation] = time.Now().UTC().Format(time.RFC3339)
		holdNode(marked, template.Spec.PodTemplate.ObjectMeta.Annotations)
		return p.remark(ctx, v.claim, marked)
	})
}

// remark fails unless the spare's claim is as it was read. A spare has no label or annotation that
// a session lacks, so there is none to remove.
func (p *Provider) remark(ctx context.Context, spare *claimFacts, marked *claimapi.SandboxClaim) error {
	patch, err := json.Marshal(map[string]any{
		"metadata": map[string]any{"uid": spare.UID, "resourceVersion": spare.ResourceVersion, "labels": marked.Labels, "annotations": marked.Annotations},
		"spec":     map[string]any{"lifecycle": marked.Spec.Lifecycle, "additionalPodMetadata": marked.Spec.AdditionalPodMetadata},
	})
	if err != nil {
		return err
	}
	if _, err := p.claims.SandboxClaims(spare.Namespace).Patch(ctx, spare.Name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return writeFailed("patch SandboxClaim", spare.Name, err)
	}
	return nil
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
