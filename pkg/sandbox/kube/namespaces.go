package kube

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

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
