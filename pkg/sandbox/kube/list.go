package kube

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

// List implements [sandbox.Provider]. It also finds a pod that has outlived its claim.
func (p *Provider) List(ctx context.Context, namespace string) ([]sandbox.Ref, error) {
	if namespace == "" { // To Kubernetes that would mean all of them.
		return nil, fmt.Errorf("%w: a list needs a namespace", sandbox.ErrRefused)
	}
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
		if p.installation.owns(m, m.ref) {
			listed[m.ref] = true
		}
		return nil
	}
	for resource, client := range map[string]cache.Getter{"sandboxclaims": p.claims.RESTClient(), "pods": p.core.RESTClient()} {
		source := listWatch(client, resource, namespace, p.installation.selector())
		if err := newPager(source.ListWithContext).EachListItem(ctx, metav1.ListOptions{}, collect); err != nil {
			return nil, failed("list "+resource, err)
		}
	}
	return slices.Collect(maps.Keys(listed)), nil
}

// pageSize is small because a page is held whole, as text and decoded, and several kinds are listed at once.
const pageSize = 100

func newPager(page pager.ListPageFunc) *pager.ListPager {
	pages := pager.New(page)
	pages.PageSize, pages.PageBufferSize = pageSize, 1
	return pages
}

func listWatch(client cache.Getter, resource, namespace, selector string) *cache.ListWatch {
	return cache.NewFilteredListWatchFromClient(client, resource, namespace, func(options *metav1.ListOptions) {
		options.LabelSelector = selector
	})
}

// inPages has an informer list a page at a time, and keep only the facts of each. Where the API
// server cannot stream the first state, it would otherwise hold every object whole at once.
func inPages(source *cache.ListWatch) *cache.ListWatch {
	pages := newPager(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := source.ListWithContext(ctx, options)
		if err != nil {
			return nil, err
		}
		return factsOfPage(page)
	})
	return &cache.ListWatch{
		WatchFuncWithContext: source.WatchWithContext,
		// The informer asks for a version that is served in one piece. The latest is no older.
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			list, _, err := pages.List(ctx, metav1.ListOptions{})
			return list, err
		},
	}
}

func factsOfPage(page runtime.Object) (runtime.Object, error) {
	position, err := meta.ListAccessor(page)
	if err != nil {
		return nil, err
	}
	list := &internalversion.List{ListMeta: metav1.ListMeta{ResourceVersion: position.GetResourceVersion(), Continue: position.GetContinue()}}
	return list, meta.EachListItem(page, func(object runtime.Object) error {
		facts, err := meta.Accessor(factsOf(object))
		list.Items = append(list.Items, listedFacts{facts})
		return err
	})
}

// listedFacts lets facts be the items of a list. They are never changed, so a copy can share them.
type listedFacts struct{ metav1.Object }

func (listedFacts) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }
func (l listedFacts) DeepCopyObject() runtime.Object { return l }
