//go:build cluster

package conformance

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/lullwake/lullwake/internal/podspec"
	"github.com/lullwake/lullwake/internal/testkit/providertest"
	"github.com/lullwake/lullwake/pkg/sandbox"
	"github.com/lullwake/lullwake/pkg/sandbox/kube"
	"github.com/lullwake/lullwake/test/harness"
)

// The default template's sandbox container, as [resized.size] puts it.
const (
	fullSize   = "25m/1 64Mi/512Mi"
	shrunkSize = "1m/1 8Mi/512Mi"
)

// resized is a running sandbox, and a provider with only the worker's role.
type resized struct {
	*cluster
	*kube.Provider
	h     *providertest.Harness
	ready sandbox.Status
}

func startResized(t *testing.T, edits ...func(*harness.Template)) *resized {
	c, h := setUp(t)
	h.Pool = harness.DefaultNamespace(t).NewPool(0, edits...)
	c.config.REST.Impersonate = newUser(t, workerRole)
	return &resized{c, c.provider(), h, h.Start(h.Ref("resized"))}
}

func (r *resized) pod() *corev1.Pod {
	pod, err := harness.DefaultNamespace(r.t).Core.Pods(namespace).Get(r.t.Context(), r.ready.Name, metav1.GetOptions{})
	require.NoError(r.t, err)
	return pod
}

// size is the request and limit of CPU and of memory.
func (r *resized) size() string {
	size := podspec.Runner(r.pod().Spec).Resources
	return fmt.Sprintf("%s/%s %s/%s", size.Requests.Cpu(), size.Limits.Cpu(), size.Requests.Memory(), size.Limits.Memory())
}

func (r *resized) shrink(fence uint64) error {
	return r.Shrink(r.t.Context(), r.ready.Ref, r.ready.PodUID, fence)
}

func (r *resized) restore(fence uint64) error {
	return r.Restore(r.t.Context(), r.ready.Ref, r.ready.PodUID, fence)
}

func (r *resized) resize(fence uint64, milliCPU, memory int64) error {
	return r.Resize(r.t.Context(), r.ready.Ref, r.ready.PodUID, fence, sandbox.Size{Container: "sandbox", MilliCPU: milliCPU, Memory: memory})
}

func (r *resized) memoryLimit() string {
	return strings.TrimSpace(r.h.Shell(r.ready, "cat /sys/fs/cgroup/memory.max 2>/dev/null || cat /sys/fs/cgroup/memory/memory.limit_in_bytes"))
}

// awaitShrunk waits until the scheduler would count the pod as shrunk.
func (r *resized) awaitShrunk() {
	require.Eventually(r.t, func() bool {
		for _, status := range r.pod().Status.ContainerStatuses {
			if requests := status.Resources.Requests; requests.Cpu().MilliValue() > 1 || requests.Memory().Value() > 8<<20 {
				return false
			}
		}
		return true
	}, patience, 4*tick)
}

func TestResizeShrinksRestoresAndLasts(t *testing.T) {
	r := startResized(t)
	require.Equal(t, r.pod().Spec.NodeName, r.ready.Node)
	require.NoError(t, r.shrink(1))
	require.NoError(t, r.shrink(2))
	require.Equal(t, shrunkSize, r.size())
	r.awaitShrunk()
	require.NoError(t, r.restore(3))
	require.NoError(t, r.restore(3))
	require.ErrorIs(t, r.shrink(2), sandbox.ErrStale)
	require.Equal(t, fullSize, r.size())

	const own = "13m/500m 128Mi/1Gi"
	require.NoError(t, r.resize(3, 500, 1<<30))
	require.Equal(t, "1073741824", r.memoryLimit())
	require.ErrorIs(t, r.resize(3, 0, 1<<50), sandbox.ErrNeverRoom)
	require.Equal(t, own, r.size(), "what was refused is taken back")
	require.NoError(t, r.shrink(4))
	require.NoError(t, r.restore(5))
	require.Equal(t, own, r.size())
	for _, status := range r.pod().Status.ContainerStatuses {
		require.Zero(t, status.RestartCount)
	}

	require.NoError(t, r.shrink(6))
	r.target().KillPod(t, r.ready)
	next := r.h.AwaitFunc(r.ready.Ref, func(s sandbox.Status) bool { return s.Phase == sandbox.PhaseReady && s.PodUID != r.ready.PodUID })
	require.NoError(t, r.shrink(7), "it is about the pod that is gone")
	require.Error(t, r.resize(7, 0, 2<<30))
	r.ready = next
	require.Equal(t, own, r.size())
	require.Equal(t, "1073741824", r.memoryLimit())
}

func TestResizeThatStallsPastTheFenceChangesNothing(t *testing.T) {
	r := startResized(t)
	config := r.config
	config.REST = rest.CopyConfig(config.REST)
	var overtake sync.Once
	config.REST.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			if strings.HasSuffix(request.URL.Path, "/resize") {
				overtake.Do(func() { require.NoError(t, r.restore(2)) })
			}
			return next.RoundTrip(request)
		})
	})
	stalling, err := kube.New(config)
	require.NoError(t, err)
	require.ErrorIs(t, stalling.Shrink(t.Context(), r.ready.Ref, r.ready.PodUID, 1), sandbox.ErrStale)
	require.Equal(t, fullSize, r.size())
}

func TestResizeTellsWhenTheNodeHasNoRoom(t *testing.T) {
	// Two of these do not fit on the node, and other tests do beside one.
	ns := harness.DefaultNamespace(t)
	nodes, err := ns.Core.Nodes().List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	node := nodes.Items[0]
	r := startResized(t, func(template *harness.Template) {
		template.Spec.PodTemplate.Spec.NodeSelector = map[string]string{corev1.LabelHostname: node.Labels[corev1.LabelHostname]}
		size, half := harness.SandboxContainer(template).Resources, *resource.NewQuantity(node.Status.Allocatable.Memory().Value()/2+1<<20, resource.BinarySI)
		size.Requests[corev1.ResourceMemory], size.Limits[corev1.ResourceMemory] = half, half
	})
	require.NoError(t, r.shrink(1))
	r.awaitShrunk()
	other := r.h.Start(r.h.Ref("other"))
	for range 2 {
		err := r.restore(2)
		require.ErrorIs(t, err, sandbox.ErrNoRoom)
		require.NotErrorIs(t, err, sandbox.ErrNeverRoom)
	}
	require.NoError(t, r.Shrink(t.Context(), other.Ref, other.PodUID, 1))
	require.Eventually(t, func() bool { return r.restore(2) == nil }, patience, 4*tick)
}

func TestResizeOfAGuaranteedPodKeepsItsClass(t *testing.T) {
	r := startResized(t, func(template *harness.Template) {
		small := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("64Mi")}
		for _, containers := range [][]corev1.Container{template.Spec.PodTemplate.Spec.InitContainers, template.Spec.PodTemplate.Spec.Containers} {
			for i := range containers {
				containers[i].Resources = corev1.ResourceRequirements{Limits: small}
			}
		}
	})
	require.ErrorIs(t, r.shrink(1), sandbox.ErrNoResize)
	require.NoError(t, r.restore(2))
	require.NoError(t, r.resize(2, 0, 128<<20))
	require.Equal(t, "100m/100m 128Mi/128Mi", r.size())
}

func TestResizeIsDoneWithoutWhereThereIsNone(t *testing.T) {
	r := startResized(t)
	worker, config := r.Provider, r.config
	config.REST = rest.CopyConfig(config.REST)
	config.REST.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			// The role does not grant this one.
			request.URL.Path = strings.Replace(request.URL.Path, "/resize", "/status", 1)
			return next.RoundTrip(request)
		})
	})
	var err error
	r.Provider, err = kube.New(config)
	require.NoError(t, err)
	err = r.shrink(1)
	require.ErrorIs(t, err, sandbox.ErrNoResize)
	require.NotErrorIs(t, err, sandbox.ErrRefused, "that would fail the session")
	require.NoError(t, r.restore(2))
	require.ErrorIs(t, r.resize(2, 0, 1<<30), sandbox.ErrNoResize)

	require.NoError(t, worker.Shrink(t.Context(), r.ready.Ref, r.ready.PodUID, 3))
	require.ErrorIs(t, r.restore(4), sandbox.ErrNeverRoom, "the role was lost while it dozed")
}
