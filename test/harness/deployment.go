package harness

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/lullwake/lullwake/test/harness/cluster"
)

// ServiceNamespace is where the manifests put the services.
const ServiceNamespace = "lullwake"

const (
	site            = "site" // the folder of the kustomization, as in docs/deploy.md
	profilesMap     = "lullwake-profiles"
	nameLabel       = "app.kubernetes.io/name"
	rolloutPatience = 3 * Patience
)

type object = map[string]any

// Deployment is a stack's kustomization, and the pods that it has made.
type Deployment struct {
	Node cluster.Node
	// Dir has the checkout's deploy and examples, and the kustomization in the folder site.
	Dir string

	core          *coreclient.CoreV1Client
	kustomization map[string][]any
}

// Add adds to a list in the kustomization, such as resources, for the next Apply.
func (d *Deployment) Add(list string, entries ...any) {
	d.kustomization[list] = append(d.kustomization[list], entries...)
}

// Apply applies the kustomization.
func (d *Deployment) Apply(t testing.TB) {
	t.Helper()
	text, err := yaml.Marshal(d.kustomization)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(d.Dir, site, "kustomization.yaml"), text, 0o600))
	d.Kubectl(t, "apply", "--kustomize", site)
}

// AwaitRollouts waits until every Deployment and StatefulSet is current and ready.
func (d *Deployment) AwaitRollouts(t testing.TB) {
	t.Helper()
	d.Kubectl(t, "--namespace", ServiceNamespace, "rollout", "status", "deployment,statefulset", fmt.Sprint("--timeout=", rolloutPatience))
}

// Command prepares a program to run in Dir, with kubectl on PATH and set to the cluster.
func (d *Deployment) Command(t testing.TB, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = d.Dir
	cmd.Env = append(Environ(), "KUBECONFIG="+Kubeconfig(t), "PATH="+filepath.Dir(cluster.Kubectl())+":"+os.Getenv("PATH"))
	return cmd
}

// Kubectl runs kubectl in Dir, and requires that it succeeds.
func (d *Deployment) Kubectl(t testing.TB, args ...string) {
	t.Helper()
	mustRun(t, d.Command(t, cluster.Kubectl(), args...))
}

// Serving returns the pods of a Deployment or StatefulSet that are not being deleted.
func (d *Deployment) Serving(t testing.TB, name string) []corev1.Pod {
	t.Helper()
	pods, err := d.list(nameLabel + "=" + name)
	require.NoError(t, err)
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

// Settled says whether no pod is still being deleted.
func (d *Deployment) Settled(t testing.TB) bool {
	t.Helper()
	pods, err := d.list(nameLabel)
	require.NoError(t, err)
	return !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

// Logs returns what the present pods of a Deployment or StatefulSet have printed.
func (d *Deployment) Logs(name string) string {
	pods, err := d.list(nameLabel + "=" + name)
	if err != nil {
		return err.Error()
	}
	var all strings.Builder
	for _, pod := range pods {
		for _, previous := range []bool{true, false} {
			// There is none of a container that has not started.
			if text, err := d.core.Pods(ServiceNamespace).GetLogs(pod.Name, &corev1.PodLogOptions{Previous: previous}).DoRaw(context.Background()); err == nil {
				all.Write(text)
			}
		}
	}
	return all.String()
}

// Address returns a Service's cluster IP with a port.
func (d *Deployment) Address(t testing.TB, service string, port int) string {
	t.Helper()
	found, err := d.core.Services(ServiceNamespace).Get(t.Context(), service, metav1.GetOptions{})
	require.NoError(t, err)
	return net.JoinHostPort(found.Spec.ClusterIP, strconv.Itoa(port))
}

// forward returns an address at which this program reaches a Service. Unlike kubectl's, it outlasts the pod.
func (d *Deployment) forward(t testing.TB, service string, port int) string {
	t.Helper()
	target := d.Address(t, service, port)
	if cluster.Entered() {
		return target
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() { _ = d.Node.Network().Relay(listener, target) }()
	return listener.Addr().String()
}

func (d *Deployment) list(selector string) ([]corev1.Pod, error) {
	list, err := d.core.Pods(ServiceNamespace).List(context.Background(), metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// publishProfiles changes the ConfigMap, and returns when the pods have the new file. The kubelet
// would take up to a minute, but it refreshes the volumes of a pod that is touched.
func (d *Deployment) publishProfiles(t testing.TB, text []byte) {
	t.Helper()
	patch := func(format string, args ...any) []byte { return fmt.Appendf(nil, format, args...) }
	_, err := d.core.ConfigMaps(ServiceNamespace).Patch(t.Context(), profilesMap, types.MergePatchType,
		patch(`{"data":{"profiles.yaml":%q}}`, text), metav1.PatchOptions{})
	require.NoError(t, err)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		pods, err := d.list(nameLabel)
		require.NoError(c, err)
		for _, pod := range pods {
			mounted, err := os.ReadFile(filepath.Join(d.Node.PodVolume(string(pod.UID), "configmap", "config"), "profiles.yaml"))
			if err != nil || pod.DeletionTimestamp != nil || bytes.Equal(mounted, text) {
				continue
			}
			_, err = d.core.Pods(ServiceNamespace).Patch(t.Context(), pod.Name, types.MergePatchType,
				patch(`{"metadata":{"annotations":{"touched":%q}}}`, time.Now()), metav1.PatchOptions{})
			c.Errorf("%s has the old file; touching it: %v", pod.Name, err)
		}
	}, Patience, 500*time.Millisecond)
}

var deniedPattern = regexp.MustCompile(`.*is forbidden: User \\?"system:serviceaccount:.*`)

// checkPods fails the test if a container has ended, or RBAC has denied a service anything in
// the default tenant's namespace. Other namespaces go with their tests, and their Roles with them.
func (d *Deployment) checkPods(t testing.TB) {
	pods, err := d.list(nameLabel)
	assert.NoError(t, err)
	for _, pod := range pods {
		for _, container := range pod.Status.ContainerStatuses {
			assert.Zero(t, container.RestartCount, "%s ended: %v", pod.Name, container.LastTerminationState)
		}
		for _, denial := range deniedPattern.FindAllString(d.Logs(pod.Labels[nameLabel]), -1) {
			assert.NotContains(t, denial, DefaultNamespace(t).Name)
		}
	}
}
