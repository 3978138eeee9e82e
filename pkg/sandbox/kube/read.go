package kube

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

// find reads an object with a client's Get method, and returns nil if there is none.
func find[Object any](ctx context.Context, kind, name string, get func(context.Context, string, metav1.GetOptions) (*Object, error)) (*Object, error) {
	object, err := get(ctx, name, metav1.GetOptions{})
	if isMissing(err, name) {
		return nil, nil
	}
	if err != nil {
		return nil, failed("get "+kind+" "+name, err)
	}
	return object, nil
}

// readClaim returns no claim if there is none, or if someone else's has the name.
func (p *Provider) readClaim(ctx context.Context, ref sandbox.Ref) (claim *claimapi.SandboxClaim, foreign bool, err error) {
	if ref.Namespace == "" {
		return nil, false, fmt.Errorf("%w: a sandbox needs a namespace", sandbox.ErrRefused)
	}
	claim, err = find(ctx, "SandboxClaim", p.installation.claimName(ref), p.claims.SandboxClaims(ref.Namespace).Get)
	if claim == nil {
		return nil, false, err
	}
	switch m := markOf(claim.ObjectMeta); {
	case m.format > markFormat:
		return nil, false, fmt.Errorf("%w: SandboxClaim %s has format %d and this Lullwake reads up to %d: upgrade it",
			sandbox.ErrRefused, claim.Name, m.format, markFormat)
	case !p.installation.owns(m, ref):
		return nil, true, nil
	}
	return claim, false, nil
}

// read fetches the claim and its Sandbox from the API server.
func (p *Provider) read(ctx context.Context, ref sandbox.Ref) (view, error) {
	claim, foreign, err := p.readClaim(ctx, ref)
	switch {
	case err != nil || foreign:
		return view{foreign: foreign}, err
	case claim == nil:
		return p.readRemains(ctx, ref)
	}
	v := view{claim: claimFactsOf(claim), pool: claim.Spec.WarmPoolRef.Name}
	if v.claim.sandbox == "" {
		return v, nil
	}
	box, err := find(ctx, "Sandbox", v.claim.sandbox, p.sandboxes.Sandboxes(ref.Namespace).Get)
	if box != nil {
		v.setSandbox(sandboxFactsOf(box))
		v.object = box
	}
	return v, err
}

// readRemains looks behind a missing claim. Its pod outlives it if someone else deleted it, and
// the API server gives the same answer for a claim in a namespace that does not exist.
func (p *Provider) readRemains(ctx context.Context, ref sandbox.Ref) (view, error) {
	selector := claimLabel + "=" + p.installation.claimName(ref)
	pods, err := p.core.Pods(ref.Namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return view{}, failed("list pods", err)
	}
	for i := range pods.Items {
		if pod := podFactsOf(&pods.Items[i]); p.installation.owns(pod.mark, ref) && pod.owner.uid != "" {
			return view{pod: pod}, nil
		}
	}
	if _, err := p.core.Namespaces().Get(ctx, ref.Namespace, metav1.GetOptions{}); err != nil {
		return view{}, failed("get namespace "+ref.Namespace, err)
	}
	return view{}, nil
}

// status completes a view with its pod and volumes.
func (p *Provider) status(ctx context.Context, ref sandbox.Ref, v view) (sandbox.Status, error) {
	if box := v.sandbox; box != nil && !v.deleting() {
		// Just after a suspend or resume the controller has yet to act, and the pod adds nothing.
		withPod := box.ready != (condition{}) || box.suspended.holds
		pod, volumes, err := p.readParts(ctx, ref.Namespace, box.Name, withPod, box.volumes)
		if err != nil {
			return sandbox.Status{}, err
		}
		v.setPod(pod)
		v.setVolumes(volumes)
	}
	return v.status(ref), nil
}

// readParts fetches, all at once, what has the names of a Sandbox's pod and volumes.
// Each that is missing is nil.
func (p *Provider) readParts(ctx context.Context, namespace, sandboxName string, withPod bool, volumeNames []string) (*podFacts, []*volumeFacts, error) {
	var reads errgroup.Group
	var pod *podFacts
	if withPod {
		reads.Go(func() error {
			found, err := find(ctx, "pod", sandboxName, p.core.Pods(namespace).Get)
			if found != nil {
				pod = podFactsOf(found)
			}
			return err
		})
	}
	volumes := make([]*volumeFacts, len(volumeNames))
	for i, name := range volumeNames {
		reads.Go(func() error {
			found, err := find(ctx, "PersistentVolumeClaim", volumeClaimName(name, sandboxName), p.core.PersistentVolumeClaims(namespace).Get)
			if found != nil {
				volumes[i] = volumeFactsOf(found)
			}
			return err
		})
	}
	err := reads.Wait()
	return pod, volumes, err
}
