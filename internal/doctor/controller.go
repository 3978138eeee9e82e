package doctor

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const controllerName = "agent-sandbox-controller"

// controller goes by the Deployment where there is one, and in any case by the work that is left
// undone: the controller may have another name, or run outside the cluster.
func (k *Cluster) controller(ctx context.Context, namespaces []string) {
	c := k.report.on("controller", "")
	logs := fmt.Sprintf("kubectl -n %s logs deployment/%s", k.ControllerNamespace, controllerName)
	deployment, err := k.apps.Deployments(k.ControllerNamespace).Get(ctx, controllerName, metav1.GetOptions{})
	deployed := err == nil
	switch {
	case apierrors.IsNotFound(err):
	case err != nil:
		c.unread(err)
		return
	case !hasExtensions(deployment):
		c.fail("it runs without --extensions, so it ignores claims, pools and templates", installAgentSandbox)
		return
	case deployment.Status.AvailableReplicas == 0:
		c.fail(k.whyUnavailable(ctx, deployment))
		return
	}

	seen, pending, err := k.unanswered(ctx, namespaces)
	switch {
	case err != nil:
		c.unread(err)
	case pending != "" && deployed:
		c.fail("it has not acted on "+pending, "Its log says why:\n"+logs)
	case pending != "":
		c.fail("no controller with --extensions has acted on "+pending, installAgentSandbox)
	case deployed:
		c.ok("it is available, with --extensions, and has acted on every pool and claim")
	case seen == 0:
		c.warn(fmt.Sprintf("there is no Deployment %s/%s, and no pool or claim that would show a controller at work", k.ControllerNamespace, controllerName),
			"If it runs elsewhere, run doctor again once there is a pool. "+installAgentSandbox)
	default:
		c.ok("it has acted on every pool and claim; %s has no Deployment of it to show that it still runs", k.ControllerNamespace)
	}
}

func hasExtensions(deployment *appsv1.Deployment) bool {
	for _, container := range deployment.Spec.Template.Spec.Containers {
		for _, arg := range slices.Concat(container.Command, container.Args) {
			if slices.Contains([]string{"--extensions", "--extensions=true", "-extensions", "-extensions=true"}, arg) {
				return true
			}
		}
	}
	return false
}

// unanswered counts the pools and claims, and names one that stays without the controller's
// answer throughout the timeout. Those that come meanwhile do not count.
func (k *Cluster) unanswered(ctx context.Context, namespaces []string) (seen int, name string, err error) {
	var stuck []string
	first := true
	k.settles(ctx, func() bool {
		var pending []string
		if seen, pending, err = k.pending(ctx, namespaces); first {
			stuck, first = pending, false
		}
		stuck = slices.DeleteFunc(stuck, func(name string) bool { return !slices.Contains(pending, name) })
		return err != nil || len(stuck) == 0
	})
	if len(stuck) > 0 {
		name = stuck[0]
	}
	return seen, name, err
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
