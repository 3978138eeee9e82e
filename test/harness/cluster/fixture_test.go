//go:build cluster

package cluster

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/retry"
	extensionsv1 "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"
)

const claimName = "test"

// A fixture is a namespace with a copy of the applied default template and an
// empty pool, so that a test takes no warm sandbox from another.
type fixture struct {
	*clients
	t         *testing.T
	namespace string
}

func testCluster(t *testing.T) *clients {
	kubeconfig := os.Getenv("KUBECONFIG")
	require.NotEmpty(t, kubeconfig, "set KUBECONFIG, or run make test-cluster")
	c, err := connect(kubeconfig)
	require.NoError(t, err)
	return c
}

func newFixture(t *testing.T) *fixture {
	ctx, c := t.Context(), testCluster(t)
	namespaces, api := c.core.CoreV1().Namespaces(), c.extensions.ExtensionsV1beta1()
	template, err := api.SandboxTemplates(sandboxNamespace).Get(ctx, defaultName, metav1.GetOptions{})
	require.NoError(t, err)

	namespace, err := namespaces.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "cluster-test-"}}, metav1.CreateOptions{})
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, namespaces.Delete(context.Background(), namespace.Name, metav1.DeleteOptions{}))
	})
	f := &fixture{c, t, namespace.Name}
	f.await("the default service account", func() error {
		_, err := c.core.CoreV1().ServiceAccounts(f.namespace).Get(ctx, "default", metav1.GetOptions{})
		return err
	})

	template.ObjectMeta = metav1.ObjectMeta{Name: defaultName}
	_, err = api.SandboxTemplates(f.namespace).Create(ctx, template, metav1.CreateOptions{})
	require.NoError(t, err)
	_, err = api.SandboxWarmPools(f.namespace).Create(ctx, &extensionsv1.SandboxWarmPool{
		ObjectMeta: metav1.ObjectMeta{Name: defaultName},
		Spec:       extensionsv1.SandboxWarmPoolSpec{Replicas: new(int32(0)), TemplateRef: extensionsv1.SandboxTemplateRef{Name: defaultName}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	return f
}

func (f *fixture) await(what string, check func() error) {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.t.Context(), 2*time.Minute)
	defer cancel()
	require.NoError(f.t, await(ctx, what, check))
}

// claim returns the running pod of a new sandbox.
func (f *fixture) claim() *corev1.Pod {
	_, err := f.extensions.ExtensionsV1beta1().SandboxClaims(f.namespace).Create(f.t.Context(), &extensionsv1.SandboxClaim{
		ObjectMeta: metav1.ObjectMeta{Name: claimName},
		Spec:       extensionsv1.SandboxClaimSpec{WarmPoolRef: extensionsv1.SandboxWarmPoolRef{Name: defaultName}},
	}, metav1.CreateOptions{})
	require.NoError(f.t, err)
	return f.awaitPod(claimName) // a sandbox from an empty pool takes its claim's name
}

func (f *fixture) awaitPod(name string) (pod *corev1.Pod) {
	f.await("the pod "+name, func() (err error) {
		pod, err = f.core.CoreV1().Pods(f.namespace).Get(f.t.Context(), name, metav1.GetOptions{})
		if err == nil && (pod.Status.Phase != corev1.PodRunning || pod.Status.PodIP == "") {
			return fmt.Errorf("it is %s: %v", pod.Status.Phase, pod.Status.Conditions)
		}
		return err
	})
	return pod
}

// setPolicyManagement changes the template, and returns the previous setting.
func (f *fixture) setPolicyManagement(to extensionsv1.NetworkPolicyManagement) (from extensionsv1.NetworkPolicyManagement) {
	templates := f.extensions.ExtensionsV1beta1().SandboxTemplates(f.namespace)
	require.NoError(f.t, retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		template, err := templates.Get(f.t.Context(), defaultName, metav1.GetOptions{})
		if err != nil {
			return err
		}
		from, template.Spec.NetworkPolicyManagement = template.Spec.NetworkPolicyManagement, to
		_, err = templates.Update(f.t.Context(), template, metav1.UpdateOptions{})
		return err
	}))
	return from
}

// peerPod is an ordinary pod, which no network policy selects.
func peerPod() *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "peer", Labels: map[string]string{"app": "peer"}},
		Spec: corev1.PodSpec{
			TerminationGracePeriodSeconds: new(int64(1)),
			SecurityContext:               &corev1.PodSecurityContext{RunAsUser: new(int64(1000))},
			Containers:                    []corev1.Container{{Name: "sandbox", Image: WorkloadImage}},
		},
	}
}

// startPeer runs peerPod behind a Service on port 8080.
func (f *fixture) startPeer() (*corev1.Pod, *corev1.Service) {
	pod, err := f.core.CoreV1().Pods(f.namespace).Create(f.t.Context(), peerPod(), metav1.CreateOptions{})
	require.NoError(f.t, err)
	service, err := f.core.CoreV1().Services(f.namespace).Create(f.t.Context(), &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name},
		Spec:       corev1.ServiceSpec{Selector: pod.Labels, Ports: []corev1.ServicePort{{Port: 8080}}},
	}, metav1.CreateOptions{})
	require.NoError(f.t, err)
	return f.awaitPod(pod.Name), service
}

// mustRun returns the trimmed output of a shell script that has to succeed.
func (f *fixture) mustRun(pod *corev1.Pod, script string) string {
	f.t.Helper()
	url := f.core.CoreV1().RESTClient().Get().Namespace(f.namespace).Resource("pods").Name(pod.Name).SubResource("exec").
		VersionedParams(&corev1.PodExecOptions{
			Container: "sandbox", Command: []string{"sh", "-c", script}, Stdout: true, Stderr: true,
		}, scheme.ParameterCodec).URL()
	executor, err := remotecommand.NewWebSocketExecutor(f.rest, "GET", url.String())
	require.NoError(f.t, err)
	var stdout, stderr bytes.Buffer
	err = executor.StreamWithContext(f.t.Context(), remotecommand.StreamOptions{Stdout: &stdout, Stderr: &stderr})
	require.NoError(f.t, err, "%s: %s", script, &stderr)
	return strings.TrimSpace(stdout.String())
}
