package kube

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	sandboxapi "sigs.k8s.io/agent-sandbox/api/v1beta1"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

const (
	// reporters is how many reports a namespace prepares at once. Some of them wait for a read.
	reporters   = 16
	readTimeout = 15 * time.Second
)

// watch follows one namespace, so that one that cannot be read holds up no other.
type watch struct {
	provider  *Provider
	namespace string
	report    func(sandbox.Status)

	claims, sandboxes, pods, volumes cache.SharedIndexInformer
	// changed hands each Ref to one reporter at a time, which keeps its reports in order.
	changed workqueue.TypedRateLimitingInterface[sandbox.Ref]
}

func (w *watch) run(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	w.changed = workqueue.NewTypedRateLimitingQueue(
		workqueue.NewTypedItemExponentialFailureRateLimiter[sandbox.Ref](100*time.Millisecond, 30*time.Second))
	defer w.changed.ShutDown()

	p, ours := w.provider, w.provider.installation.selector()
	var errs [4]error
	w.claims, errs[0] = w.informer(p.claims.RESTClient(), "sandboxclaims", &claimapi.SandboxClaim{}, ours)
	w.sandboxes, errs[1] = w.informer(p.sandboxes.RESTClient(), "sandboxes", &sandboxapi.Sandbox{}, sandboxapi.CreatedByLabel+"="+createdBy)
	w.pods, errs[2] = w.informer(p.core.RESTClient(), "pods", &corev1.Pod{}, ours)
	w.volumes, errs[3] = w.informer(p.core.RESTClient(), "persistentvolumeclaims", &corev1.PersistentVolumeClaim{}, sandboxapi.SandboxNameHashLabel)
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	for _, informer := range []cache.SharedIndexInformer{w.claims, w.sandboxes, w.pods, w.volumes} {
		running.Go(func() { informer.RunWithContext(ctx) })
	}
	if !cache.WaitForCacheSync(ctx.Done(), w.claims.HasSynced, w.sandboxes.HasSynced, w.pods.HasSynced, w.volumes.HasSynced) {
		return nil
	}
	for range reporters {
		running.Go(func() {
			for w.reportNext(ctx) {
			}
		})
	}
	<-ctx.Done()
	return nil
}

func (w *watch) informer(client cache.Getter, resource string, kind runtime.Object, selector string) (cache.SharedIndexInformer, error) {
	informer := cache.NewSharedIndexInformer(inPages(listWatch(client, resource, w.namespace, selector)), kind, 0, cache.Indexers{})
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    w.notice,
		UpdateFunc: func(before, after any) { w.notice(before); w.notice(after) },
		DeleteFunc: w.notice,
	})
	logFailure := func(ctx context.Context, _ *cache.Reflector, err error) {
		if ctx.Err() == nil {
			zerolog.Ctx(ctx).Warn().Err(err).Str("namespace", w.namespace).Str("resource", resource).Msg("cannot watch; trying again")
		}
	}
	toFacts := func(object any) (any, error) { return factsOf(object), nil }
	return informer, errors.Join(err, informer.SetTransform(toFacts), informer.SetWatchErrorHandlerWithContext(logFailure))
}

// notice queues the sandbox that an object is part of.
func (w *watch) notice(object any) {
	var m mark
	switch object := object.(type) {
	case cache.DeletedFinalStateUnknown:
		w.notice(object.Obj)
	case *claimFacts:
		m = object.mark
	case *podFacts:
		if m = object.mark; m.ref.IsSpare() {
			// It may have been assigned, and not yet be marked so.
			if claim := cached[claimFacts](w.claims, w.namespace, w.provider.installation.claimName(m.ref)); claim != nil {
				m = claim.mark
			}
		}
	case *sandboxFacts:
		// A claim that is not cached yet has its own event to come.
		if claim := cached[claimFacts](w.claims, w.namespace, object.owner.name); claim != nil {
			m = claim.mark
		}
	case *volumeFacts:
		if box := cached[sandboxFacts](w.sandboxes, w.namespace, object.owner.name); box != nil {
			w.notice(box)
		}
	}
	if m.installation == w.provider.installation {
		w.changed.Add(m.ref)
	}
}

func (w *watch) reportNext(ctx context.Context) bool {
	ref, shutDown := w.changed.Get()
	if shutDown || ctx.Err() != nil {
		return false
	}
	defer w.changed.Done(ref)
	err := w.reportOne(ctx, ref)
	if err != nil && ctx.Err() == nil {
		zerolog.Ctx(ctx).Warn().Err(err).Str("tenant", ref.Tenant).Str("session", ref.Session).Msg("cannot read the state of a sandbox")
	}
	if err == nil || errors.Is(err, sandbox.ErrRefused) {
		w.changed.Forget(ref)
	} else {
		w.changed.AddRateLimited(ref)
	}
	return true
}

func (w *watch) reportOne(ctx context.Context, ref sandbox.Ref) error {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	claim := cached[claimFacts](w.claims, w.namespace, w.provider.installation.claimName(ref))
	if claim == nil || !w.provider.installation.owns(claim.mark, ref) {
		// The cache may only be behind, so absence is taken from the API server alone.
		v, err := w.provider.read(ctx, ref)
		if err == nil && v.claim == nil {
			w.report(v.status(ref))
		}
		return err
	}

	v := view{claim: claim}
	v.setSandbox(cached[sandboxFacts](w.sandboxes, w.namespace, claim.sandbox))
	v.setPod(cached[podFacts](w.pods, w.namespace, claim.sandbox))
	if v.sandbox != nil && !v.deleting() {
		if early := newlyAssigned - time.Since(claim.created).Abs(); early > 0 && v.podServes() && v.pod.mark != claim.mark {
			w.changed.AddAfter(ref, early)
			return nil
		}
		volumes, err := w.volumesOf(ctx, v)
		if err != nil {
			return err
		}
		v.setVolumes(volumes)
	}
	w.report(v.status(ref))
	return nil
}

// volumesOf asks the API server about a pod that is ready. After an outage each cache catches up
// in its own time, and a new pod must not be reported with the volume that an earlier one had.
func (w *watch) volumesOf(ctx context.Context, v view) (volumes []*volumeFacts, err error) {
	box := v.sandbox
	if v.podServes() {
		_, volumes, err = w.provider.readParts(ctx, w.namespace, box.Name, false, box.volumes)
		return volumes, err
	}
	for _, name := range box.volumes {
		volumes = append(volumes, cached[volumeFacts](w.volumes, w.namespace, volumeClaimName(name, box.Name)))
	}
	return volumes, nil
}

func cached[Facts any](informer cache.SharedIndexInformer, namespace, name string) *Facts {
	object, _, _ := informer.GetStore().GetByKey(namespace + "/" + name) // This store never fails.
	facts, _ := object.(*Facts)
	return facts
}

// namespaces is one version of what Watch covers.
type namespaces struct {
	names []string
	// replaced is closed when a later version takes over.
	replaced chan struct{}
}

// SetNamespaces changes what Watch covers, even as it runs. Namespaces that stay are not disturbed.
func (p *Provider) SetNamespaces(names []string) {
	if earlier := p.namespaces.Swap(&namespaces{names: slices.Clone(names), replaced: make(chan struct{})}); earlier != nil {
		close(earlier.replaced)
	}
}

// Watch implements [sandbox.Provider]. It returns nil when ctx ends. While the API server is out
// of reach or refuses, it logs why and keeps trying.
func (p *Provider) Watch(ctx context.Context, report func(sandbox.Status)) error {
	var oneAtATime sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	start := func(namespace string) context.CancelFunc {
		ctx, stop := context.WithCancel(ctx)
		w := &watch{provider: p, namespace: namespace, report: func(status sandbox.Status) {
			oneAtATime.Lock()
			defer oneAtATime.Unlock()
			if ctx.Err() == nil { // A later watch of this namespace may know better by now.
				report(status)
			}
		}}
		group.Go(func() error { return w.run(ctx) })
		return stop
	}

	watched := map[string]context.CancelFunc{}
	for {
		wanted := p.namespaces.Load()
		for namespace, stop := range watched {
			if !slices.Contains(wanted.names, namespace) {
				stop()
				delete(watched, namespace)
			}
		}
		for _, namespace := range wanted.names {
			if watched[namespace] == nil {
				watched[namespace] = start(namespace)
			}
		}
		select {
		case <-ctx.Done():
			return group.Wait()
		case <-wanted.replaced:
		}
	}
}
