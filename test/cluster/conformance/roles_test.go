//go:build cluster

package conformance

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	rbacclient "k8s.io/client-go/kubernetes/typed/rbac/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/lullwake/lullwake/test/harness"
)

// These Roles are in deploy/kustomize/tenant.
const (
	workerRole  = "lullwake-worker"
	watcherRole = "lullwake-watcher"
)

func shippedRules(t *testing.T, roles []string) (rules []rbacv1.PolicyRule) {
	text, err := os.ReadFile("../../../deploy/kustomize/tenant/roles.yaml")
	require.NoError(t, err)
	for document := range strings.SplitSeq(string(text), "\n---\n") {
		var role rbacv1.Role
		require.NoError(t, yaml.Unmarshal([]byte(document), &role))
		if role.Kind == "Role" && slices.Contains(roles, role.Name) {
			rules = append(rules, role.Rules...)
		}
	}
	return rules
}

// newUser returns a user who may do in every namespace what the Roles allow in a tenant's.
func newUser(t *testing.T, roles ...string) rest.ImpersonationConfig {
	config, ns := harness.Cluster(t), harness.DefaultNamespace(t)
	api, named := rbacclient.NewForConfigOrDie(config), metav1.ObjectMeta{Name: harness.UniqueName()}
	_, err := api.ClusterRoles().Create(t.Context(), &rbacv1.ClusterRole{ObjectMeta: named, Rules: shippedRules(t, roles)}, metav1.CreateOptions{})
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
