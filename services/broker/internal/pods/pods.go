// Package pods tells whether an identity's pod still has its address, and revokes the identity if not.
package pods

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/rs/zerolog"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
)

// Pods is the broker's view of the cluster's pods.
type Pods struct {
	api   coreclient.PodsGetter
	store *store.Store
	// watched maps a namespace to the cache.Store of its pods.
	watched sync.Map
}

// New returns a view that shows nothing until [Pods.Follow] runs.
func New(api coreclient.PodsGetter, s *store.Store) *Pods { return &Pods{api: api, store: s} }

// Read asks the API server for an identity's pod. It returns nil if that is gone or on its way out.
func (p *Pods) Read(ctx context.Context, ident *store.Identity) (*corev1.Pod, error) {
	pod, err := p.api.Pods(ident.Namespace).Get(ctx, ident.Pod, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("read pod %s/%s: %w", ident.Namespace, ident.Pod, err)
	case !serves(pod, ident):
		return nil, nil
	}
	return pod, nil
}

// Confirm asks the API server whether an identity's pod still has ip, and revokes the identity if not.
// Only its word will do for that, since a watch may be behind.
func (p *Pods) Confirm(ctx context.Context, address events.Address, ident *store.Identity, ip netip.Addr) (bool, error) {
	pod, err := p.Read(ctx, ident)
	if err != nil {
		return false, err
	}
	if pod != nil && Has(pod, ip) {
		return true, nil
	}
	if err := p.store.RevokeIdentity(ctx, address, ident); err != nil {
		return false, err
	}
	zerolog.Ctx(ctx).Info().Str("tenant", address.Tenant).Str("session", address.Session).Str("epoch", ident.ID).
		Stringer("ip", ip).Msg("revoked an identity whose pod is gone")
	return false, nil
}

// Has reports whether ip is one of the pod's addresses.
func Has(pod *corev1.Pod, ip netip.Addr) bool { return slices.Contains(addresses(pod), ip) }

func addresses(pod *corev1.Pod) (all []netip.Addr) {
	for _, listed := range pod.Status.PodIPs {
		if ip, err := netip.ParseAddr(listed.IP); err == nil {
			all = append(all, ip.Unmap())
		}
	}
	return all
}

func serves(pod *corev1.Pod, ident *store.Identity) bool {
	return string(pod.UID) == ident.PodUID && alive(pod)
}

// alive is false for a pod whose address may be given to another at any moment.
func alive(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}
