//go:build cluster

package deploy

import (
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"
	"sigs.k8s.io/yaml"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/podspec"
	"github.com/lullwake/lullwake/test/harness/cluster"
)

var overlays = []string{"dev", "staging", "prod"}

func render(t *testing.T, overlay string) string {
	rendered, err := cluster.Kustomize(t.Context(), "../../../deploy/kustomize/overlays/"+overlay)
	require.NoError(t, err)
	return rendered
}

// all returns the objects of a kind.
func all[Object any](t *testing.T, rendered, kind string) (objects []Object) {
	for document := range strings.SplitSeq(rendered, "\n---\n") {
		var meta metav1.TypeMeta
		require.NoError(t, yaml.Unmarshal([]byte(document), &meta))
		if meta.Kind == kind {
			var object Object
			require.NoError(t, yaml.UnmarshalStrict([]byte(document), &object))
			objects = append(objects, object)
		}
	}
	return objects
}

func TestGrantsAreNarrow(t *testing.T) {
	for _, overlay := range overlays {
		t.Run(overlay, func(t *testing.T) {
			rendered := render(t, overlay)
			roles := all[rbacv1.Role](t, rendered, "Role")
			filled := map[string]string{"lullwake-nats-password": "lullwake-nats", "lullwake-garage-key": "lullwake-snapshots"}
			if overlay != "dev" {
				clear(filled)
			}
			for name, secret := range filled {
				at := slices.IndexFunc(roles, func(role rbacv1.Role) bool { return role.Name == name })
				require.Equal(t, []rbacv1.PolicyRule{{
					APIGroups: []string{""}, Resources: []string{"secrets"}, ResourceNames: []string{secret}, Verbs: []string{"get", "update"},
				}}, roles[at].Rules)
				roles = slices.Delete(roles, at, at+1)
			}
			require.Len(t, roles, 3)
			for _, role := range roles {
				for _, rule := range role.Rules {
					require.NotContains(t, strings.Join(slices.Concat(rule.APIGroups, rule.Resources, rule.Verbs), " "), "*")
				}
			}
			for _, binding := range all[rbacv1.RoleBinding](t, rendered, "RoleBinding") {
				require.Equal(t, rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: binding.Name}, binding.RoleRef)
				account := strings.NewReplacer("nats-password", "worker", "garage-key", "worker").Replace(binding.Name)
				require.Equal(t, []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: "lullwake", Name: account}}, binding.Subjects)
			}
			for _, deployment := range all[appsv1.Deployment](t, rendered, "Deployment") {
				require.Equal(t, deployment.Name, deployment.Spec.Template.Spec.ServiceAccountName)
			}
			require.NotContains(t, rendered, "kind: CustomResourceDefinition")
			for _, secret := range all[corev1.Secret](t, rendered, "Secret") {
				require.Zero(t, len(secret.Data)+len(secret.StringData), secret.Name)
			}

			wide, bindings := all[rbacv1.ClusterRole](t, rendered, "ClusterRole"), all[rbacv1.ClusterRoleBinding](t, rendered, "ClusterRoleBinding")
			if overlay != "prod" {
				require.Zero(t, len(wide)+len(bindings))
				return
			}
			require.Len(t, wide, 1)
			require.Equal(t, []rbacv1.PolicyRule{{
				APIGroups: []string{"authentication.k8s.io"}, Resources: []string{"tokenreviews"}, Verbs: []string{"create"},
			}}, wide[0].Rules)
			require.Len(t, bindings, 1)
			require.Equal(t, wide[0].Name, bindings[0].RoleRef.Name)
			require.Equal(t, []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: "lullwake", Name: "lullwake-broker"}}, bindings[0].Subjects)
		})
	}
}

func TestStagingAndProdReplicateEveryService(t *testing.T) {
	for _, overlay := range []string{"staging", "prod"} {
		rendered := render(t, overlay)
		require.Empty(t, all[appsv1.StatefulSet](t, rendered, "StatefulSet"))
		deployments, budgets := all[appsv1.Deployment](t, rendered, "Deployment"), all[policyv1.PodDisruptionBudget](t, rendered, "PodDisruptionBudget")
		require.Len(t, deployments, 5)
		for _, deployment := range deployments {
			spec, name := deployment.Spec, overlay+" "+deployment.Name
			require.Equal(t, new(int32(2)), spec.Replicas, name)
			require.NotEmpty(t, spec.Template.Spec.TopologySpreadConstraints, name)
			require.Subset(t, spec.Template.Spec.Containers[0].Resources.Limits, []corev1.ResourceName{"cpu", "memory"}, name)
			require.True(t, slices.ContainsFunc(budgets, func(budget policyv1.PodDisruptionBudget) bool {
				return maps.Equal(budget.Spec.Selector.MatchLabels, spec.Selector.MatchLabels)
			}), "%s has no disruption budget", name)
		}
	}
}

func TestOverlaysProfileFilesLoadAndHaveTheirPools(t *testing.T) {
	for _, overlay := range overlays {
		rendered := render(t, overlay)
		configs := all[corev1.ConfigMap](t, rendered, "ConfigMap")
		at := slices.IndexFunc(configs, func(c corev1.ConfigMap) bool { return c.Name == "lullwake-profiles" })
		require.NotEqual(t, -1, at, overlay)
		loaded, err := catalog.Parse([]byte(configs[at].Data["profiles.yaml"]), catalog.DefaultProfile())
		require.NoError(t, err)
		profile, err := loaded.Resolve(catalog.DefaultName, "")
		require.NoError(t, err)
		require.Equal(t, overlay == "prod", profile.Identity)
		require.True(t, slices.ContainsFunc(all[claimapi.SandboxWarmPool](t, rendered, "SandboxWarmPool"), func(pool claimapi.SandboxWarmPool) bool {
			return slices.Contains(profile.Pools, pool.Name) && *pool.Spec.Replicas > 0
		}), overlay)
	}
}

func renderWith(t *testing.T, overlay string, components ...string) string {
	dir := t.TempDir()
	shipped, err := filepath.Abs("../../../deploy/kustomize")
	require.NoError(t, err)
	require.NoError(t, os.Symlink(shipped, filepath.Join(dir, "shipped")))
	text := "resources: [shipped/overlays/" + overlay + "]\ncomponents: [shipped/components/" + strings.Join(components, ", shipped/components/") + "]"
	require.NoError(t, os.WriteFile(filepath.Join(dir, "kustomization.yaml"), []byte(text), 0o600))
	rendered, err := cluster.Kustomize(t.Context(), dir)
	require.NoError(t, err)
	return rendered
}

func TestOpenShiftGetsNoFixedIDsAndItsDNSPort(t *testing.T) {
	const fixed = `(runAsUser|runAsGroup|fsGroup):`
	for _, overlay := range overlays {
		plain, rendered := render(t, overlay), renderWith(t, overlay, "openshift")
		require.Regexp(t, fixed, plain)
		rest := regexp.MustCompile(`(?m)^ *`+fixed+`.*\n`).ReplaceAllString(plain, "")
		rest = regexp.MustCompile(`(?m)^ *- mountPath: /etc/(passwd|group)\n(.*\n){3}`).ReplaceAllString(rest, "")
		require.Equal(t, rest, rendered, "the ids and their names go from %s, and nothing else", overlay)

		policies := all[networkingv1.NetworkPolicy](t, rendered, "NetworkPolicy")
		at := slices.IndexFunc(policies, func(p networkingv1.NetworkPolicy) bool { return p.Name == "lullwake-to-dns-and-otlp" })
		port := new(intstr.FromInt(5353))
		require.Subset(t, policies[at].Spec.Egress[0].Ports, []networkingv1.NetworkPolicyPort{{Port: port}, {Port: port, Protocol: new(corev1.ProtocolUDP)}})
	}
}

// This reads the policy, and connects to none of these addresses.
func TestTheInternetOfTheExamplesLeavesOutWhereClustersLive(t *testing.T) {
	for _, example := range []string{"python", "node"} {
		rendered, err := cluster.Kustomize(t.Context(), "../../../examples/templates/"+example)
		require.NoError(t, err)
		spec := all[claimapi.SandboxTemplate](t, rendered, "SandboxTemplate")[0].Spec
		require.NotNil(t, spec.NetworkPolicy, "agent-sandbox's own allows 100.64.0.0/10")
		require.Len(t, spec.NetworkPolicy.Ingress, 1, "the workers'")
		require.Len(t, spec.NetworkPolicy.Egress, 1)
		allows := func(address string) bool {
			holds := func(cidr string) bool { return netip.MustParsePrefix(cidr).Contains(netip.MustParseAddr(address)) }
			return slices.ContainsFunc(spec.NetworkPolicy.Egress[0].To, func(peer networkingv1.NetworkPolicyPeer) bool {
				return holds(peer.IPBlock.CIDR) && !slices.ContainsFunc(peer.IPBlock.Except, holds)
			})
		}
		for _, address := range strings.Fields("100.64.0.0 100.127.255.255 10.0.0.1 172.31.0.1 192.168.0.1 169.254.0.1 198.19.0.1 240.0.0.1 fd00::1 fe80::1") {
			require.False(t, allows(address), address)
		}
		require.Equal(t, corev1.DNSNone, spec.PodTemplate.Spec.DNSPolicy)
		for _, address := range append(strings.Fields("100.63.255.255 100.128.0.0 203.0.113.1 2001:db8::1"), spec.PodTemplate.Spec.DNSConfig.Nameservers...) {
			require.True(t, allows(address), address)
		}
	}
}

func TestEveryTemplateLetsOnlyWorkersInToItsRunner(t *testing.T) {
	examples, err := cluster.Kustomize(t.Context(), "../../../examples/templates")
	require.NoError(t, err)
	workers := []networkingv1.NetworkPolicyPeer{{
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: "lullwake"}},
		PodSelector:       &metav1.LabelSelector{MatchLabels: map[string]string{"app.kubernetes.io/name": "lullwake-worker"}},
	}}
	sets := []string{examples}
	for _, overlay := range overlays {
		sets = append(sets, render(t, overlay))
		require.Contains(t, sets[len(sets)-1], "LULLWAKE_RUNNER_LINK: direct", overlay)
	}
	for _, rendered := range sets {
		templates := all[claimapi.SandboxTemplate](t, rendered, "SandboxTemplate")
		require.NotEmpty(t, templates)
		for _, template := range templates {
			port := int(podspec.RunnerPort(template.Spec.PodTemplate.Spec))
			require.Greater(t, port, 60999, "%s: Linux hands out lower ones", template.Name)
			var admitted []networkingv1.NetworkPolicyPeer
			for _, rule := range template.Spec.NetworkPolicy.Ingress {
				require.Len(t, rule.Ports, 1, template.Name)
				if require.Nil(t, rule.Ports[0].EndPort); rule.Ports[0].Port.IntValue() == port {
					admitted = append(admitted, rule.From...)
				}
			}
			require.Equal(t, workers, admitted, template.Name)
		}
	}
}

func TestComponentsGoOnTopOfStaging(t *testing.T) {
	rendered := renderWith(t, "staging", "identity", "monitoring")
	require.Len(t, all[unstructured.Unstructured](t, rendered, "PrometheusRule"), 1)
	require.Contains(t, rendered, "grafana_dashboard")
	monitor := all[unstructured.Unstructured](t, rendered, "PodMonitor")[0]
	scraped, _, err := unstructured.NestedStringMap(monitor.Object, "spec", "selector", "matchLabels")
	require.NoError(t, err)
	require.NotEmpty(t, scraped)
	for _, deployment := range all[appsv1.Deployment](t, rendered, "Deployment") {
		require.Subset(t, deployment.Spec.Template.Labels, scraped)
		require.Contains(t, deployment.Spec.Template.Spec.Containers[0].Ports, corev1.ContainerPort{Name: "monitor", ContainerPort: 8425})
	}
}
