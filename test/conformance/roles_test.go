//go:build cluster

package conformance

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	rbacclient "k8s.io/client-go/kubernetes/typed/rbac/v1"
	"k8s.io/client-go/rest"

	"github.com/lullwake/lullwake/test/harness"
)

// These are the permissions that the comment of package kube asks for.
var (
	readRules = []rbacv1.PolicyRule{
		allow(claims.Group, "sandboxclaims", "get", "list", "watch"),
		allow(sandboxes.Group, "sandboxes", "get", "list", "watch"),
		allow("", "pods", "get", "list", "watch"),
		allow("", "persistentvolumeclaims", "get", "list", "watch"),
		allow("", "namespaces", "get"),
	}
	writeRules = []rbacv1.PolicyRule{
		allow(claims.Group, "sandboxclaims", "create", "patch", "delete"),
		allow(sandboxes.Group, "sandboxes", "patch", "delete"),
		allow(claims.Group, "sandboxwarmpools", "get", "create"),
		allow(claims.Group, "sandboxtemplates", "get"),
		allow("", "pods/exec", "get", "create"),
	}
)

func allow(group, resource string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}
}

// newUser returns a user who may do no more than the rules say. They include readRules.
func newUser(t *testing.T, rules ...[]rbacv1.PolicyRule) rest.ImpersonationConfig {
	config, ns := harness.Cluster(t), harness.DefaultNamespace(t)
	api, named := rbacclient.NewForConfigOrDie(config), metav1.ObjectMeta{Name: harness.UniqueName()}
	_, err := api.ClusterRoles().Create(t.Context(), &rbacv1.ClusterRole{ObjectMeta: named, Rules: slices.Concat(rules...)}, metav1.CreateOptions{})
	require.NoError(t, err)
	ns.DeleteLater(api.ClusterRoles().Delete, named.Name)
	_, err = api.ClusterRoleBindings().Create(t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: named,
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: named.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: named.Name}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	ns.DeleteLater(api.ClusterRoleBindings().Delete, named.Name)

	config.Impersonate = rest.ImpersonationConfig{UserName: named.Name}
	core := coreclient.NewForConfigOrDie(config)
	require.Eventually(t, func() bool {
		_, err := core.Namespaces().Get(t.Context(), namespace, metav1.GetOptions{})
		return err == nil
	}, patience, tick, "the role takes effect")
	return config.Impersonate
}
