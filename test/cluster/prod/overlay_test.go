//go:build cluster

package prod

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/test/harness"
	"github.com/lullwake/lullwake/test/harness/cluster"
)

// overlay is the rendered objects, by "kind/name".
type overlay struct {
	t       *testing.T
	objects map[string]string
}

func render(t *testing.T) overlay {
	rendered, err := cluster.Kustomize(t.Context(), "../../../deploy/kustomize/overlays/prod")
	require.NoError(t, err)
	o := overlay{t, map[string]string{}}
	for document := range strings.SplitSeq(rendered, "\n---\n") {
		var object metav1.PartialObjectMetadata
		require.NoError(t, yaml.Unmarshal([]byte(document), &object))
		o.objects[object.Kind+"/"+object.Name] = document
	}
	return o
}

func get[Object any](o overlay, name string) (object Object) {
	require.Contains(o.t, o.objects, name)
	require.NoError(o.t, yaml.UnmarshalStrict([]byte(o.objects[name]), &object))
	return object
}

var reference = regexp.MustCompile(`\$\(\w+\)`)

// environment returns what the kubelet would give a Deployment's container, with the broker's
// Service at the node's address and the volumes under root.
func (o overlay) environment(deployment appsv1.Deployment, root string) map[string]string {
	container, env := deployment.Spec.Template.Spec.Containers[0], map[string]string{}
	require.Empty(o.t, container.Args)
	for _, source := range container.EnvFrom {
		for name, value := range get[corev1.ConfigMap](o, "ConfigMap/"+source.ConfigMapRef.Name).Data {
			env[name] = value
		}
	}
	for _, variable := range container.Env {
		if variable.ValueFrom == nil {
			env[variable.Name] = strings.ReplaceAll(variable.Value, "$(LULLWAKE_BROKER_SERVICE_HOST)", cluster.NodeIP)
		}
	}
	for name, value := range env {
		require.NotRegexp(o.t, reference, value)
		for _, mount := range container.VolumeMounts {
			if strings.HasPrefix(value, mount.MountPath+"/") {
				env[name] = root + value
			}
		}
	}
	return env
}

// installPool installs the overlay's pool of this name, changing only the images and where the broker is.
func (o overlay) installPool(ns *harness.Namespace, name string) {
	pool := get[claimapi.SandboxWarmPool](o, "SandboxWarmPool/"+name)
	spec := get[harness.Template](o, "SandboxTemplate/"+pool.Spec.TemplateRef.Name).Spec
	pod := &spec.PodTemplate.Spec
	_, err := ns.Core.ServiceAccounts(ns.Name).Create(o.t.Context(),
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: pod.ServiceAccountName}}, metav1.CreateOptions{})
	require.NoError(o.t, err)
	ns.AddTemplate(name, func(template *harness.Template) {
		harness.UseImagesOf(template, pod)
		spec.NetworkPolicy.Egress[0].To = []networkingv1.NetworkPolicyPeer{{IPBlock: &networkingv1.IPBlock{CIDR: cluster.NodeIP + "/32"}}}
		template.Spec = spec
	})
	ns.AddPool(name, name, *pool.Spec.Replicas, claimapi.RecreateSandboxWarmPoolUpdateStrategyType)
}
