package kube

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
)

// inPages has an informer list a page at a time, and keep only the facts of each. Where the API
// server cannot stream the first state, it would otherwise hold every object whole at once.
func inPages(source *cache.ListWatch) *cache.ListWatch {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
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
