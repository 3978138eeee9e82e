package doctor

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"
)

// resizeNeed is the one that the worker can do without.
var resizeNeed = need{"", "pods/resize", "patch"}

// resize warns of what keeps the worker from resizing the pods of a namespace.
func (k *Cluster) resize(ctx context.Context, namespace string) Finding {
	const cost = ", so dozing sessions keep their pods' requests, and no session can have its own resources"
	var served metav1.APIResourceList
	if err := k.core.RESTClient().Get().AbsPath("/api/v1").Do(ctx).Into(&served); err != nil {
		return unread(err)
	}
	if !slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == resizeNeed.resource }) {
		return warn("the cluster has no "+resizeNeed.resource+cost, "Upgrade to Kubernetes 1.34 or later.")
	}
	verdict := k.allowed(ctx, "worker", namespace, []need{resizeNeed}, applyRoles(namespace))
	if verdict.Fix == applyRoles(namespace) {
		return warn(verdict.Message+cost, verdict.Fix)
	}
	var server version.Info
	if text, err := k.core.RESTClient().Get().AbsPath("/version").DoRaw(ctx); err == nil && json.Unmarshal(text, &server) == nil &&
		verdict.Status == OK && strings.HasPrefix(server.GitVersion, "v1.33.") {
		return warn("Kubernetes 1.33 cannot lower a memory limit, or take back one that a node has no room for",
			"Upgrade to 1.34 or later before a profile has limits.resources.memory.")
	}
	return verdict
}
