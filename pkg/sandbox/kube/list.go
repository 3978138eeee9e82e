package kube

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

// List implements [sandbox.Provider]. It also finds a pod that has outlived its claim.
func (p *Provider) List(ctx context.Context, namespace string) ([]sandbox.Ref, error) {
	if namespace == "" { // To Kubernetes that would mean all of them.
		return nil, fmt.Errorf("%w: a list needs a namespace", sandbox.ErrRefused)
	}
	var refs []sandbox.Ref
	listed := map[sandbox.Ref]bool{}
	collect := func(object runtime.Object) error {
		var m mark
		switch facts := factsOf(object).(type) {
		case *claimFacts:
			if facts.Name == p.installation.claimName(facts.mark.ref) {
				m = facts.mark
			}
		case *podFacts:
			if facts.owner.uid != "" {
				m = facts.mark
			}
		}
		if p.installation.owns(m, m.ref) && !listed[m.ref] {
			refs, listed[m.ref] = append(refs, m.ref), true
		}
		return nil
	}
	for resource, client := range map[string]cache.Getter{"sandboxclaims": p.claims.RESTClient(), "pods": p.core.RESTClient()} {
		source := listWatch(client, resource, namespace, p.installation.selector())
		if err := pager.New(source.ListWithContext).EachListItem(ctx, metav1.ListOptions{}, collect); err != nil {
			return nil, failed("list "+resource, err)
		}
	}
	return refs, nil
}

func listWatch(client cache.Getter, resource, namespace, selector string) *cache.ListWatch {
	return cache.NewFilteredListWatchFromClient(client, resource, namespace, func(options *metav1.ListOptions) {
		options.LabelSelector = selector
	})
}
