package doctor

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const controllerName = "agent-sandbox-controller"

// controller goes by the Deployment where there is one, and in any case by the work that is left
// undone: the controller may have another name, or run outside the cluster.
func (k *Cluster) controller(ctx context.Context, namespaces []string) Finding {
	deployment, err := k.apps.Deployments(k.ControllerNamespace).Get(ctx, controllerName, metav1.GetOptions{})
	deployed := err == nil
	switch {
	case apierrors.IsNotFound(err):
	case err != nil:
		return unread(err)
	case !slices.ContainsFunc(deployment.Spec.Template.Spec.Containers, hasExtensions):
		return fail("it runs without --extensions, so it ignores claims, pools and templates", installAgentSandbox)
	case deployment.Status.AvailableReplicas == 0:
		return fail(k.whyUnavailable(ctx, deployment))
	}

	seen, stuck, err := k.unanswered(ctx, namespaces)
	switch {
	case err != nil:
		return unread(err)
	case len(stuck) > 0 && deployed:
		return fail("it has not acted on "+stuck[0], fmt.Sprintf("Its log says why:\nkubectl -n %s logs deployment/%s", k.ControllerNamespace, controllerName))
	case len(stuck) > 0:
		return fail("no controller with --extensions has acted on "+stuck[0], installAgentSandbox)
	case deployed:
		return pass("it is available, with --extensions, and has acted on every pool and claim")
	case seen == 0:
		return warn(fmt.Sprintf("there is no Deployment %s/%s, and no pool or claim that would show a controller at work", k.ControllerNamespace, controllerName),
			"If it runs elsewhere, run doctor again once there is a pool. "+installAgentSandbox)
	}
	return pass("it has acted on every pool and claim; %s has no Deployment of it to show that it still runs", k.ControllerNamespace)
}

func hasExtensions(container corev1.Container) bool {
	return slices.ContainsFunc(slices.Concat(container.Command, container.Args), regexp.MustCompile(`^--?extensions(=true)?$`).MatchString)
}

// unanswered counts the pools and claims, and names those that stay without the controller's
// answer throughout the timeout. Those that come meanwhile do not count.
func (k *Cluster) unanswered(ctx context.Context, namespaces []string) (seen int, stuck []string, err error) {
	if seen, stuck, err = k.pending(ctx, namespaces); len(stuck) > 0 {
		k.settles(ctx, func() bool {
			var pending []string
			seen, pending, err = k.pending(ctx, namespaces)
			stuck = slices.DeleteFunc(stuck, func(name string) bool { return !slices.Contains(pending, name) })
			return len(stuck) == 0
		})
	}
	return seen, stuck, err
}

func (k *Cluster) pending(ctx context.Context, namespaces []string) (seen int, pending []string, err error) {
	note := func(kind string, object metav1.ObjectMeta, answered bool) {
		if seen++; !answered && object.DeletionTimestamp == nil {
			pending = append(pending, fmt.Sprintf("%s %s/%s", kind, object.Namespace, object.Name))
		}
	}
	for _, namespace := range namespaces {
		pools, err := k.claims.SandboxWarmPools(namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return 0, nil, err
		}
		for _, pool := range pools.Items {
			note("SandboxWarmPool", pool.ObjectMeta, pool.Status.ObservedGeneration == pool.Generation)
		}
		for page, more := (metav1.ListOptions{Limit: 500}), true; more; more = page.Continue != "" {
			claims, err := k.claims.SandboxClaims(namespace).List(ctx, page)
			if err != nil {
				return 0, nil, err
			}
			for _, claim := range claims.Items {
				note("SandboxClaim", claim.ObjectMeta, len(claim.Status.Conditions) > 0)
			}
			page.Continue = claims.Continue
		}
	}
	return seen, pending, nil
}
