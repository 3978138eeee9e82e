//go:build cluster

package conformance

import (
	"context"
	"crypto/rand"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/lullwake/lullwake/internal/testkit/providertest"
	"github.com/lullwake/lullwake/pkg/sandbox"
	"github.com/lullwake/lullwake/pkg/sandbox/kube"
)

const (
	namespace   = "lullwake-sandboxes"
	defaultPool = "lullwake-default"
	labelDomain = "lullwake.sandbox.users.io/"
	patience    = 90 * time.Second
	tick        = 50 * time.Millisecond
)

var (
	claims    = schema.GroupVersionResource{Group: "extensions.agents.x-k8s.io", Version: "v1beta1", Resource: "sandboxclaims"}
	pools     = claims.GroupVersion().WithResource("sandboxwarmpools")
	templates = claims.GroupVersion().WithResource("sandboxtemplates")
	sandboxes = schema.GroupVersionResource{Group: "agents.x-k8s.io", Version: "v1beta1", Resource: "sandboxes"}
	pods      = schema.GroupVersionResource{Version: "v1", Resource: "pods"}
	volumes   = pods.GroupVersion().WithResource("persistentvolumeclaims")
)

// cluster is a new installation, and direct access to what lies behind it.
type cluster struct {
	t      *testing.T
	config kube.Config
	client dynamic.Interface
}

func newCluster(t *testing.T) *cluster {
	require.NotEmpty(t, os.Getenv("KUBECONFIG"), "set KUBECONFIG, or run make test-cluster")
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), nil).ClientConfig()
	require.NoError(t, err)
	unlimited := rest.CopyConfig(config)
	unlimited.QPS = -1
	client, err := dynamic.NewForConfig(unlimited)
	require.NoError(t, err)
	installation := "test-" + strings.ToLower(rand.Text())
	return &cluster{t: t, client: client, config: kube.Config{REST: config, Installation: installation, Namespaces: []string{namespace}}}
}

func setUp(t *testing.T) (*cluster, *providertest.Harness) {
	t.Parallel()
	c := newCluster(t)
	return c, providertest.NewHarness(t, c.target())
}

func (c *cluster) provider() *kube.Provider {
	provider, err := kube.New(c.config)
	require.NoError(c.t, err)
	return provider
}

func (c *cluster) target() providertest.Target {
	return providertest.Target{
		Provider: c.provider(), Watcher: c.provider(),
		Namespace: namespace, Pool: defaultPool, Container: "sandbox",
		KillPod: func(t *testing.T, ready sandbox.Status) {
			require.NoError(t, c.in(pods).Delete(t.Context(), ready.Name, metav1.DeleteOptions{}))
			require.Eventually(t, func() bool {
				pod, err := c.in(pods).Get(t.Context(), ready.Name, metav1.GetOptions{})
				return apierrors.IsNotFound(err) || err == nil && string(pod.GetUID()) != ready.PodUID
			}, patience, tick)
		},
	}
}

func (c *cluster) in(resource schema.GroupVersionResource) dynamic.ResourceInterface {
	return c.client.Resource(resource).Namespace(namespace)
}

// find returns nil if the object does not exist.
func (c *cluster) find(resource schema.GroupVersionResource, name string) *unstructured.Unstructured {
	c.t.Helper()
	object, err := c.in(resource).Get(c.t.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	require.NoError(c.t, err)
	return object
}

// claims returns the installation's claims.
func (c *cluster) claims() []unstructured.Unstructured {
	c.t.Helper()
	list, err := c.in(claims).List(c.t.Context(), metav1.ListOptions{LabelSelector: labelDomain + "installation=" + c.config.Installation})
	require.NoError(c.t, err)
	return list.Items
}

// claim returns the installation's only claim.
func (c *cluster) claim() *unstructured.Unstructured {
	c.t.Helper()
	all := c.claims()
	require.Len(c.t, all, 1)
	return &all[0]
}

func (c *cluster) create(resource schema.GroupVersionResource, kind, name string, spec map[string]any) {
	c.t.Helper()
	_, err := c.in(resource).Create(c.t.Context(), &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": resource.GroupVersion().String(), "kind": kind, "metadata": map[string]any{"name": name}, "spec": spec,
	}}, metav1.CreateOptions{})
	require.NoError(c.t, err)
	c.t.Cleanup(func() { c.remove(resource, name) })
}

func (c *cluster) remove(resource schema.GroupVersionResource, name string) {
	if err := c.in(resource).Delete(context.Background(), name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		assert.NoError(c.t, err)
	}
}

func (c *cluster) patch(resource schema.GroupVersionResource, name string, kind types.PatchType, patch string) error {
	_, err := c.in(resource).Patch(context.Background(), name, kind, []byte(patch), metav1.PatchOptions{})
	return err
}

// newPool makes a pool of the default template that no other test draws from.
func (c *cluster) newPool(replicas int64) string {
	c.create(pools, "SandboxWarmPool", c.config.Installation, map[string]any{
		"replicas": replicas, "sandboxTemplateRef": map[string]any{"name": defaultPool},
	})
	return c.config.Installation
}

// hold keeps an object from going until the returned function is called.
func (c *cluster) hold(resource schema.GroupVersionResource, name string) (release func()) {
	edit := func(directive string) error {
		return c.patch(resource, name, types.StrategicMergePatchType, `{"metadata":{"`+directive+`":["lullwake.dev/test"]}}`)
	}
	require.NoError(c.t, edit("finalizers"))
	release = func() {
		if err := edit("$deleteFromPrimitiveList/finalizers"); !apierrors.IsNotFound(err) {
			assert.NoError(c.t, err)
		}
	}
	c.t.Cleanup(release)
	return release
}

func (c *cluster) awaitGone(resource schema.GroupVersionResource, name string) {
	c.t.Helper()
	require.Eventually(c.t, func() bool {
		_, err := c.in(resource).Get(c.t.Context(), name, metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	}, patience, tick, "%s %s is still there", resource.Resource, name)
}

// phase reads a call's answer.
func (c *cluster) phase(status sandbox.Status, err error) sandbox.Phase {
	c.t.Helper()
	require.NoError(c.t, err)
	return status.Phase
}
