// Package kube runs each sandbox as a SandboxClaim of agent-sandbox (v1beta1).
//
// In each namespace, Get, List and Watch need get, list and watch on sandboxclaims, sandboxes,
// pods and persistentvolumeclaims, and get on the namespace itself. The other methods also need
// create, patch and delete on sandboxclaims, patch and delete on sandboxes, get and create on
// sandboxwarmpools, get on sandboxtemplates, and get and create on pods/exec. A resize needs patch
// on pods/resize.
package kube

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	sandboxclient "sigs.k8s.io/agent-sandbox/clients/k8s/clientset/versioned/typed/api/v1beta1"
	claimclient "sigs.k8s.io/agent-sandbox/clients/k8s/extensions/clientset/versioned/typed/api/v1beta1"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

// Config configures a [Provider].
type Config struct {
	// REST reaches the cluster. If it sets no rate limit, 200 requests a second are allowed.
	REST *rest.Config
	// Installation keeps this Lullwake's sandboxes apart from those of others in the cluster.
	// Changing it disowns every sandbox that exists.
	Installation string
	// Namespaces are those that Watch covers, until [Provider.SetNamespaces] is called.
	Namespaces []string
}

// Provider is a [sandbox.Provider] on Kubernetes.
type Provider struct {
	installation installation
	namespaces   atomic.Pointer[namespaces]
	rest         *rest.Config
	core         coreclient.CoreV1Interface
	sandboxes    sandboxclient.AgentsV1beta1Interface
	claims       claimclient.ExtensionsV1beta1Interface
	poolFacts    *cache.Expiring
}

var _ sandbox.Provider = (*Provider)(nil)

// New returns a provider. It does not contact the cluster.
func New(config Config) (*Provider, error) {
	if config.REST == nil || config.Installation == "" {
		return nil, errors.New("the Kubernetes provider needs a cluster and an installation name")
	}
	p := &Provider{
		installation: installation(config.Installation),
		rest:         rest.CopyConfig(config.REST),
		poolFacts:    cache.NewExpiring(),
	}
	p.SetNamespaces(config.Namespaces)
	if p.rest.QPS == 0 {
		p.rest.QPS, p.rest.Burst = 200, 400 // client-go's own 5 would be the whole system's pace.
	}
	if p.rest.UserAgent == "" {
		p.rest.UserAgent = "lullwake"
	}
	client, err := rest.HTTPClientFor(p.rest)
	if err == nil {
		p.core, err = coreclient.NewForConfigAndClient(p.rest, client)
	}
	if err == nil {
		p.sandboxes, err = sandboxclient.NewForConfigAndClient(p.rest, client)
	}
	if err == nil {
		p.claims, err = claimclient.NewForConfigAndClient(p.rest, client)
	}
	if err != nil {
		return nil, fmt.Errorf("set up the Kubernetes client: %w", err)
	}
	return p, nil
}

// Delete implements [sandbox.Provider]. Just after Create, the controller may still make a pod
// and volume for a claim that is already absent; the garbage collector removes them.
func (p *Provider) Delete(ctx context.Context, ref sandbox.Ref) (sandbox.Status, error) {
	return p.change(ctx, ref, func(v *view) error {
		switch {
		case v.claim != nil && v.claim.DeletionTimestamp == nil:
			options := withDependents(v.claim.UID)
			if ref.IsSpare() {
				// It may be assigned meanwhile.
				options.Preconditions.ResourceVersion = &v.claim.ResourceVersion
			}
			if err := p.claims.SandboxClaims(ref.Namespace).Delete(ctx, v.claim.Name, options); err != nil {
				return writeFailed("delete SandboxClaim", v.claim.Name, err)
			}
			v.claim.DeletionTimestamp = new(metav1.Now())
		case v.claim == nil && v.pod != nil:
			// Someone deleted the claim alone, and nothing else would remove its Sandbox.
			err := p.sandboxes.Sandboxes(ref.Namespace).Delete(ctx, v.pod.owner.name, withDependents(v.pod.owner.uid))
			if err != nil && !isMissing(err, v.pod.owner.name) && !apierrors.IsConflict(err) {
				return failed("delete Sandbox "+v.pod.owner.name, err)
			}
		}
		return nil
	})
}

// withDependents keeps the object until all that it owns is gone, so that a claim's absence
// speaks for its Sandbox, pod and volumes too.
func withDependents(uid types.UID) metav1.DeleteOptions {
	return metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: &uid},
		PropagationPolicy: new(metav1.DeletePropagationForeground),
	}
}

// Get implements [sandbox.Provider].
func (p *Provider) Get(ctx context.Context, ref sandbox.Ref) (sandbox.Status, error) {
	v, err := p.read(ctx, ref)
	if err != nil {
		return sandbox.Status{}, err
	}
	return p.status(ctx, ref, v)
}

// change reads the sandbox and applies a conditional write.
func (p *Provider) change(ctx context.Context, ref sandbox.Ref, write func(*view) error) (sandbox.Status, error) {
	var v view
	err := whileRaced(func() (err error) {
		if v, err = p.read(ctx, ref); err != nil {
			return err
		}
		return write(&v)
	})
	if err != nil {
		return sandbox.Status{}, err
	}
	return p.status(ctx, ref, v)
}

// whileRaced repeats a read and a conditional write while another write comes between them.
func whileRaced(try func() error) error {
	const attempts = 20
	for attempt := 1; ; attempt++ {
		if err := try(); !errors.Is(err, errRaced) || attempt == attempts {
			return err
		}
	}
}
