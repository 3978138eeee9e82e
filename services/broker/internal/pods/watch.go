package pods

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/store"
)

const (
	maxVacated    = 4096
	revokeTimeout = 10 * time.Second
)

// Shows reports, from memory, whether the watch shows a live identity's pod alive with its address.
func (p *Pods) Shows(ident *store.Identity) bool {
	pods, ok := p.watched.Load(ident.Namespace)
	if !ok {
		return false
	}
	object, _, _ := pods.(cache.Store).GetByKey(ident.Namespace + "/" + ident.Pod) // This store never fails.
	pod, ok := object.(*corev1.Pod)
	return ok && serves(pod, ident) && Has(pod, ident.IP)
}

// Follow watches the pods that match selector in the catalog's namespaces, as those change, and
// revokes the identities of pods that it sees die. It returns when ctx ends.
func (p *Pods) Follow(ctx context.Context, catalog *catalog.Catalog, selector string) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stopAll := context.WithCancel(ctx)
	defer stopAll()
	vacated := make(chan netip.Addr, maxVacated)
	running.Go(func() { p.revokeAll(ctx, vacated) })

	stops := map[string]context.CancelFunc{}
	for ctx.Err() == nil {
		changed, wanted := catalog.Changed(), catalog.Namespaces()
		for namespace, stop := range stops {
			if !slices.Contains(wanted, namespace) {
				p.watched.Delete(namespace)
				stop()
				delete(stops, namespace)
			}
		}
		for _, namespace := range wanted {
			if stops[namespace] != nil {
				continue
			}
			informer, err := p.informer(namespace, selector, vacated)
			if err != nil {
				return err
			}
			watching, stop := context.WithCancel(ctx)
			stops[namespace] = stop
			p.watched.Store(namespace, informer.GetStore())
			running.Go(func() { informer.RunWithContext(watching) })
		}
		select {
		case <-ctx.Done():
		case <-changed:
		}
	}
	return nil
}

func (p *Pods) informer(namespace, selector string, vacated chan<- netip.Addr) (cache.SharedInformer, error) {
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector = selector
			return p.api.Pods(namespace).List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = selector
			return p.api.Pods(namespace).Watch(ctx, options)
		},
	}
	informer := cache.NewSharedInformer(cache.ToListWatcherWithWatchListSemantics(source, p.api), &corev1.Pod{}, 0)
	notice := func(before, after any) {
		for _, ip := range givenUp(before, after) {
			select {
			case vacated <- ip:
			default: // Nothing depends on it: see revokeAll.
			}
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		UpdateFunc: notice, DeleteFunc: func(before any) { notice(before, nil) },
	})
	logFailure := func(ctx context.Context, _ *cache.Reflector, err error) {
		if ctx.Err() == nil {
			zerolog.Ctx(ctx).Warn().Err(err).Str("namespace", namespace).Msg("cannot watch pods; trying again")
		}
	}
	return informer, errors.Join(err, informer.SetTransform(trim), informer.SetWatchErrorHandlerWithContext(logFailure))
}

// trim keeps only what is asked of a watched pod.
func trim(object any) (any, error) {
	pod, ok := object.(*corev1.Pod)
	if !ok {
		return object, nil
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID,
			ResourceVersion: pod.ResourceVersion, DeletionTimestamp: pod.DeletionTimestamp,
		},
		Status: corev1.PodStatus{Phase: pod.Status.Phase, PodIPs: pod.Status.PodIPs},
	}, nil
}

// givenUp returns the addresses that a pod had before a change and cannot be trusted with after it.
func givenUp(before, after any) []netip.Addr {
	if missed, ok := before.(cache.DeletedFinalStateUnknown); ok {
		before = missed.Obj
	}
	was, ok := before.(*corev1.Pod)
	if !ok {
		return nil
	}
	is, _ := after.(*corev1.Pod)
	return slices.DeleteFunc(addresses(was), func(ip netip.Addr) bool {
		return is != nil && is.UID == was.UID && alive(is) && Has(is, ip)
	})
}

// revokeAll tries each address once. Enforcement, renewal and attestation all look at the pod for
// themselves, so an identity that is missed here admits nobody.
func (p *Pods) revokeAll(ctx context.Context, vacated <-chan netip.Addr) {
	for {
		select {
		case <-ctx.Done():
			return
		case ip := <-vacated:
			if err := p.revokeIfGone(ctx, ip); err != nil && ctx.Err() == nil {
				zerolog.Ctx(ctx).Warn().Err(err).Stringer("ip", ip).Msg("cannot revoke the identity of a pod that is gone")
			}
		}
	}
}

func (p *Pods) revokeIfGone(ctx context.Context, ip netip.Addr) error {
	ctx, cancel := context.WithTimeout(ctx, revokeTimeout)
	defer cancel()
	binding, ident, err := p.store.Holder(ctx, ip)
	if err == nil && ident != nil {
		_, err = p.Confirm(ctx, binding.Address, ident, ip)
	}
	return err
}
