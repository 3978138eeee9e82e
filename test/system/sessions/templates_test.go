//go:build cluster

package sessions

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	discoveryclient "k8s.io/client-go/kubernetes/typed/discovery/v1"
	nodeclient "k8s.io/client-go/kubernetes/typed/node/v1"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
	"github.com/lullwake/lullwake/test/harness/cluster"
)

const exampleFolder = "../../../examples/templates"

// exampleSet is examples/templates, installed in a namespace with the test cluster's images.
type exampleSet struct {
	ns       *harness.Namespace
	profiles map[string]json.RawMessage
}

func TestExampleTemplates(t *testing.T) {
	t.Parallel()
	examples := installExamples(t)
	for name, test := range map[string]func(*testing.T, exampleSet){
		"PrivateVolume":       privateVolume,
		"SharedVolume":        sharedVolume,
		"RequestedVolume":     requestedVolume,
		"EphemeralStorage":    ephemeralStorage,
		"ReplacedWorkspace":   replacedWorkspace,
		"UndeclaredEphemeral": undeclaredEphemeral,
		"Hardened":            hardened,
		"Network":             serviceAndNetwork,
		"MissingRuntimeClass": missingRuntimeClass,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, examples)
		})
	}
}

// installExamples has the API server check each object as it is shipped, and the pod that each
// template would make. It installs them with empty pools, and with runc for every runtime.
func installExamples(t *testing.T) exampleSet {
	ns := harness.NewNamespace(t)
	client := dynamic.NewForConfigOrDie(harness.Cluster(t))
	dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldValidation: metav1.FieldValidationStrict}
	rendered, err := cluster.Kustomize(t.Context(), exampleFolder)
	require.NoError(t, err)

	var pools []string
	for documents := yaml.NewYAMLToJSONDecoder(strings.NewReader(rendered)); ; {
		var object unstructured.Unstructured
		err := documents.Decode(&object)
		if errors.Is(err, io.EOF) {
			break
		}
		require.NoError(t, err)
		object.SetNamespace(ns.Name)
		resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
		objects := client.Resource(resource).Namespace(ns.Name)
		_, err = objects.Create(t.Context(), &object, dryRun)
		require.NoError(t, err, object.GetName())

		switch object.GetKind() {
		case "SandboxTemplate":
			var example harness.Template
			require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &example))
			if class := example.Spec.PodTemplate.Spec.RuntimeClassName; class != nil {
				*class = standInRuntime(t, ns, *class)
			}
			_, err = ns.Core.Pods(ns.Name).Create(t.Context(), podOfTemplate(&example), dryRun)
			ns.AddTemplate(example.Name, func(template *harness.Template) {
				harness.UseImagesOf(template, &example.Spec.PodTemplate.Spec)
				template.Annotations, template.Spec = example.Annotations, example.Spec
			})
		case "SandboxWarmPool":
			pools = append(pools, object.GetName())
			require.NoError(t, unstructured.SetNestedField(object.Object, int64(0), "spec", "replicas"))
			fallthrough
		default:
			_, err = objects.Create(t.Context(), &object, metav1.CreateOptions{})
		}
		require.NoError(t, err, object.GetName())
	}
	return exampleSet{ns: ns, profiles: exampleProfiles(t, pools)}
}

// standInRuntime makes a RuntimeClass that is only runc, under a name that ends in the one given.
func standInRuntime(t *testing.T, ns *harness.Namespace, class string) string {
	classes, name := nodeclient.NewForConfigOrDie(harness.Cluster(t)).RuntimeClasses(), ns.Name+"-"+class
	_, err := classes.Create(t.Context(), &nodev1.RuntimeClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Handler: "runc"}, metav1.CreateOptions{})
	require.NoError(t, err)
	ns.DeleteLater(classes.Delete, name)
	return name
}

func podOfTemplate(template *harness.Template) *corev1.Pod {
	blueprint := template.Spec.PodTemplate.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: template.Name, Annotations: blueprint.ObjectMeta.Annotations}, Spec: blueprint.Spec}
	for _, claim := range template.Spec.VolumeClaimTemplates {
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: claim.Name, VolumeSource: source})
	}
	return pod
}

// exampleProfiles checks that the profile file is valid and offers each pool.
func exampleProfiles(t *testing.T, pools []string) map[string]json.RawMessage {
	text, err := os.ReadFile(exampleFolder + "/profiles.yaml")
	require.NoError(t, err)
	loaded, err := catalog.Parse(text, catalog.DefaultProfile())
	require.NoError(t, err)
	var file struct{ Profiles map[string]json.RawMessage }
	require.NoError(t, yaml.Unmarshal(text, &file))
	require.Len(t, file.Profiles, len(pools)+1, "one for each pool, and the default")
	for _, pool := range pools {
		profile, err := loaded.Resolve(catalog.DefaultName, strings.TrimPrefix(pool, "lullwake-"))
		require.NoError(t, err)
		require.Equal(t, []string{pool}, profile.Pools)
	}
	return file.Profiles
}

func (e exampleSet) tenant(t *testing.T, profile string) poolTenant {
	return addPoolTenant(t, e.ns, string(e.profiles[profile]))
}

// serviceAndNetwork has sessions of several templates call a server in a session of the service template.
func serviceAndNetwork(t *testing.T, e exampleSet) {
	_, err := e.ns.Core.Namespaces().Patch(t.Context(), e.ns.Name, types.MergePatchType,
		[]byte(`{"metadata":{"labels":{"lullwake.dev/calls-sandboxes":"true"}}}`), metav1.PatchOptions{})
	require.NoError(t, err)
	server := e.tenant(t, "service").session()
	caller := addPoolTenant(t, e.ns, "pool: "+e.ns.NewPool(0, func(template *harness.Template) {
		template.Spec.NetworkPolicy.Egress = []networkingv1.NetworkPolicyEgressRule{{}}
	})).session()
	confined := []*probe{e.tenant(t, "offline").session(), e.tenant(t, "python").session(), e.tenant(t, "node").session()}
	for _, p := range append(confined, caller) {
		p.Send(&events.SessionOpen{})
	}

	server.Run("echo served > index.html")
	name := server.firstLaunch().Sandbox
	server.OK(server.Send(&events.SessionSuspend{}))
	hostname := name + "." + e.ns.Name + ".svc.cluster.local"
	require.Equal(t, hostname, server.status().Hostname)
	server.Send(&events.Exec{Command: shell("httpd -f -p 8080"), Background: true})
	server.Run("true")
	require.Equal(t, hostname, server.status().Hostname, "a new pod has the same name")

	// The test cluster's DNS knows no headless Service, so this reads what DNS would.
	endpoints := discoveryclient.NewForConfigOrDie(harness.Cluster(t)).EndpointSlices(e.ns.Name)
	reaches := func(p *probe) bool {
		list, err := endpoints.List(t.Context(), metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + name})
		require.NoError(t, err)
		if len(list.Items) == 0 || len(list.Items[0].Endpoints) == 0 {
			return false
		}
		address := net.JoinHostPort(list.Items[0].Endpoints[0].Addresses[0], "8080")
		return p.Run("timeout 3 wget -qO- http://"+address+" || true") == "served\n"
	}
	caller.Await("an answer from the service", func() bool { return reaches(caller) })
	for _, p := range confined {
		// A new pod's policy takes hold a moment late.
		p.Await("its call to be stopped", func() bool { return !reaches(p) && reaches(caller) })
	}
}

func hardened(t *testing.T, e exampleSet) {
	for profile, class := range map[string]string{"gvisor": "gvisor", "kata": "kata", "nitro": "isolated-sandbox"} {
		t.Run(profile, func(t *testing.T) {
			t.Parallel()
			p := e.tenant(t, profile).session()
			p.Run("true")
			pod, err := e.ns.Core.Pods(e.ns.Name).Get(t.Context(), p.firstLaunch().Sandbox, metav1.GetOptions{})
			require.NoError(t, err)
			require.Equal(t, new(e.ns.Name+"-"+class), pod.Spec.RuntimeClassName)
			require.Equal(t, "true", pod.Annotations["karpenter.sh/do-not-disrupt"])
			require.Equal(t, profile == "nitro", pod.Annotations["sandbox.amazonaws.com/network-isolated"] == "true")
			require.Equal(t, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOncePod}, e.volumesOf(p)["workspace"].Spec.AccessModes)
		})
	}
}

// missingRuntimeClass is what a hardened template meets in a cluster without its runtime.
func missingRuntimeClass(t *testing.T, e exampleSet) {
	class := harness.UniqueName()
	pool := e.ns.NewPool(0, func(template *harness.Template) { template.Spec.PodTemplate.Spec.RuntimeClassName = &class })
	addPoolTenant(t, e.ns, "{startTimeout: 3s, pool: "+pool+"}").session().awaitFailure(`RuntimeClass "` + class + `" not found`)
}
