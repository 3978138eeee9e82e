package kube

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

// read fetches the claim and its Sandbox from the API server.
func (p *Provider) read(ctx context.Context, ref sandbox.Ref) (view, error) {
	if ref.Namespace == "" {
		return view{}, fmt.Errorf("%w: a sandbox needs a namespace", sandbox.ErrRefused)
	}
	name := p.installation.claimName(ref)
	claim, err := p.claims.SandboxClaims(ref.Namespace).Get(ctx, name, metav1.GetOptions{})
	if isMissing(err, name) {
		return p.readRemains(ctx, ref)
	}
	if err != nil {
		return view{}, failed("get SandboxClaim "+name, err)
	}
	v := view{claim: claimFactsOf(claim)}
	switch {
	case v.claim.mark.format > markFormat:
		return view{}, fmt.Errorf("%w: SandboxClaim %s has format %d and this Lullwake reads up to %d: upgrade it",
			sandbox.ErrRefused, name, v.claim.mark.format, markFormat)
	case !p.installation.owns(v.claim.mark, ref):
		return view{foreign: true}, nil
	case v.claim.sandbox == "":
		return v, nil
	}
	box, err := p.sandboxes.Sandboxes(ref.Namespace).Get(ctx, v.claim.sandbox, metav1.GetOptions{})
	if err == nil {
		v.setSandbox(sandboxFactsOf(box))
	} else if !isMissing(err, v.claim.sandbox) {
		return view{}, failed("get Sandbox "+v.claim.sandbox, err)
	}
	return v, nil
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

// status completes a view with its pod, unless the phase is plain without it: just after a
// suspend or resume, the controller has yet to act.
func (p *Provider) status(ctx context.Context, ref sandbox.Ref, v view) (sandbox.Status, error) {
	if box := v.sandbox; box != nil && !v.deleting() && box.ready != (condition{}) {
		pod, err := p.core.Pods(ref.Namespace).Get(ctx, box.Name, metav1.GetOptions{})
		if err == nil {
			v.setPod(podFactsOf(pod))
		} else if !isMissing(err, box.Name) {
			return sandbox.Status{}, failed("get pod "+box.Name, err)
		}
	}
	return v.status(ref), nil
}
