package kube

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/pkg/sandbox/internal/naming"
)

// choosePool picks at random, so that workers need not agree: each ready member has the same
// chance, or if there is none, each pool that exists.
func (p *Provider) choosePool(ctx context.Context, namespace string, names []string) (string, error) {
	if len(names) == 1 {
		return names[0], nil
	}
	pools := make([]*claimapi.SandboxWarmPool, len(names))
	var reads errgroup.Group
	for i, name := range names {
		reads.Go(func() (err error) {
			pools[i], err = find(ctx, "SandboxWarmPool", name, p.claims.SandboxWarmPools(namespace).Get)
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return "", err
	}
	chosen := names[0] // If none exists, the claim's status will say so.
	var existing, ready int32
	for _, pool := range pools {
		if pool == nil {
			continue
		}
		existing++
		ready += pool.Status.ReadyReplicas
		if ready == 0 && rand.N(existing) == 0 || ready > 0 && rand.N(ready) < pool.Status.ReadyReplicas {
			chosen = pool.Name
		}
	}
	return chosen, nil
}

// templateOf reads the template that a pool has now. Both must exist.
func (p *Provider) templateOf(ctx context.Context, namespace, poolName string) (*claimapi.SandboxTemplate, error) {
	pool, err := p.claims.SandboxWarmPools(namespace).Get(ctx, poolName, metav1.GetOptions{})
	if err != nil {
		return nil, failed("get SandboxWarmPool "+poolName, err)
	}
	template, err := p.claims.SandboxTemplates(namespace).Get(ctx, pool.Spec.TemplateRef.Name, metav1.GetOptions{})
	if err != nil {
		return nil, failed("get SandboxTemplate "+pool.Spec.TemplateRef.Name, err)
	}
	return template, nil
}

// poolFacts is what a claim needs to know of a pool's template.
type poolFacts struct {
	volumes        []string
	podAnnotations map[string]string
}

// factsOfPool remembers its answer for a moment, which keeps two reads out of most warm starts.
func (p *Provider) factsOfPool(ctx context.Context, namespace, pool string) (poolFacts, error) {
	key := types.NamespacedName{Namespace: namespace, Name: pool}
	remembered, _ := p.poolFacts.Get(key)
	if facts, ok := remembered.(poolFacts); ok {
		return facts, nil
	}
	template, err := p.templateOf(ctx, namespace, pool)
	if apierrors.IsNotFound(err) && namedIn(err) != "" {
		return poolFacts{}, nil // The claim waits for what is missing, and its status says so.
	}
	if err != nil {
		return poolFacts{}, err
	}
	facts := poolFacts{volumeNames(template.Spec.VolumeClaimTemplates), template.Spec.PodTemplate.ObjectMeta.Annotations}
	p.poolFacts.Set(key, facts, time.Minute)
	return facts, nil
}

// emptyPool returns the name of a template's pool of no replicas, which it makes if need be.
// A claim can only name a pool, and one on an empty pool starts cold.
func (p *Provider) emptyPool(ctx context.Context, template *claimapi.SandboxTemplate) (string, error) {
	name := naming.Digested("lw on demand "+template.Name, template.Name)
	pools := p.claims.SandboxWarmPools(template.Namespace)
	pool, err := pools.Create(ctx, &claimapi.SandboxWarmPool{
		ObjectMeta: metav1.ObjectMeta{
			Name:   name,
			Labels: map[string]string{"app.kubernetes.io/managed-by": createdBy},
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: claimapi.GroupVersion.String(), Kind: "SandboxTemplate",
				Name: template.Name, UID: template.UID, Controller: new(true),
			}},
		},
		Spec: claimapi.SandboxWarmPoolSpec{Replicas: new(int32(0)), TemplateRef: claimapi.SandboxTemplateRef{Name: template.Name}},
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		if pool, err = pools.Get(ctx, name, metav1.GetOptions{}); err != nil {
			return "", writeFailed("get SandboxWarmPool", name, err)
		}
	}
	if err != nil {
		return "", failed("create SandboxWarmPool "+name, err)
	}
	switch owner := ownerOf(pool); {
	case owner.name != template.Name || pool.Spec.TemplateRef.Name != template.Name || pool.Spec.Replicas == nil || *pool.Spec.Replicas != 0:
		return "", taken("SandboxWarmPool", pool)
	case owner.uid != template.UID || pool.DeletionTimestamp != nil:
		return "", fmt.Errorf("SandboxWarmPool %s is still being deleted", name)
	}
	return name, nil
}
