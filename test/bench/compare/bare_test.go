//go:build linux && cluster

package compare

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/remotecommand"
	sandboxapi "sigs.k8s.io/agent-sandbox/api/v1beta1"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/test/harness"
)

// bare is the baseline: client-go on its own, with its connection and its watches already open.
type bare struct {
	*harness.Namespace
	b    *testing.B
	rest *rest.Config

	mu       sync.Mutex
	expected []expectation
}

type expectation struct {
	matches func(change) bool
	seen    chan change
}

// change is what a watch showed of a claim or a Sandbox.
type change struct {
	at             time.Time
	isClaim, gone  bool
	name           string
	sandbox        string
	suspend        bool
	ready, stopped bool
}

func newBare(b *testing.B, config *rest.Config, namespace *harness.Namespace) *bare {
	k := &bare{Namespace: namespace, b: b, rest: config}
	k.watch(namespace.Extensions.RESTClient(), "sandboxclaims", &claimapi.SandboxClaim{})
	k.watch(namespace.Agents.RESTClient(), "sandboxes", &sandboxapi.Sandbox{})
	return k
}

func (k *bare) watch(client cache.Getter, resource string, kind runtime.Object) {
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client, resource, k.Name, fields.Everything()), ObjectType: kind,
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { k.see(object, false) },
			UpdateFunc: func(_, object any) { k.see(object, false) },
			DeleteFunc: func(object any) { k.see(object, true) },
		},
	})
	go informer.RunWithContext(k.b.Context())
	require.True(k.b, cache.WaitForCacheSync(k.b.Context().Done(), informer.HasSynced))
}

func (k *bare) see(object any, gone bool) {
	c := change{at: time.Now(), gone: gone}
	switch o := object.(type) {
	case *claimapi.SandboxClaim:
		c.isClaim, c.name, c.sandbox = true, o.Name, o.Status.SandboxStatus.Name
		c.ready = meta.IsStatusConditionTrue(o.Status.Conditions, string(sandboxapi.SandboxConditionReady))
	case *sandboxapi.Sandbox:
		holds := func(kind sandboxapi.ConditionType) bool {
			condition := meta.FindStatusCondition(o.Status.Conditions, string(kind))
			return condition != nil && condition.Status == metav1.ConditionTrue && condition.ObservedGeneration == o.Generation
		}
		c.name, c.sandbox, c.suspend = o.Name, o.Name, o.Spec.OperatingMode == sandboxapi.SandboxOperatingModeSuspended
		c.ready, c.stopped = holds(sandboxapi.SandboxConditionReady), holds(sandboxapi.SandboxConditionSuspended)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.expected = slices.DeleteFunc(k.expected, func(e expectation) bool {
		if e.matches(c) {
			e.seen <- c
			return true
		}
		return false
	})
}

// expect returns a wait for the first change from now on that matches.
func (k *bare) expect(matches func(change) bool) (wait func() change) {
	seen := make(chan change, 1)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.expected = append(k.expected, expectation{matches, seen})
	return sync.OnceValue(func() (c change) {
		select {
		case c = <-seen:
		case <-time.After(harness.Patience):
			k.b.Fatal("the cluster did not show what was expected")
		}
		return c
	})
}

func (k *bare) exec(pod, line string, stdout io.Writer) error {
	request := k.Core.RESTClient().Post().Namespace(k.Name).Resource("pods").Name(pod).SubResource("exec").
		VersionedParams(&corev1.PodExecOptions{Container: "sandbox", Command: []string{"sh", "-c", line}, Stdout: true, Stderr: true}, scheme.ParameterCodec)
	executor, err := remotecommand.NewWebSocketExecutor(k.rest, http.MethodGet, request.URL().String())
	if err != nil {
		return err
	}
	ctx, cancel := patience(k.b)
	defer cancel()
	return executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdout: stdout, Stderr: io.Discard})
}

func (k *bare) echo(pod string) error {
	var stdout strings.Builder
	if err := k.exec(pod, line, &stdout); err != nil {
		return err
	}
	return checkAnswer(stdout.String())
}

func (k *bare) claim(name, pool string) {
	claim := &claimapi.SandboxClaim{ObjectMeta: metav1.ObjectMeta{Name: name}}
	claim.Spec.WarmPoolRef.Name = pool
	_, err := k.Extensions.SandboxClaims(k.Name).Create(k.b.Context(), claim, metav1.CreateOptions{})
	require.NoError(k.b, err)
}

// release returns when the claim and all that it owns are gone, as closing a session does.
func (k *bare) release(name string) {
	gone := k.expect(func(c change) bool { return c.isClaim && c.name == name && c.gone })
	options := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationForeground)}
	require.NoError(k.b, k.Extensions.SandboxClaims(k.Name).Delete(k.b.Context(), name, options))
	gone()
}

func (k *bare) setMode(sandbox string, mode sandboxapi.SandboxOperatingMode) {
	patch := []byte(`{"spec":{"operatingMode":"` + mode + `"}}`)
	_, err := k.Agents.Sandboxes(k.Name).Patch(k.b.Context(), sandbox, types.MergePatchType, patch, metav1.PatchOptions{})
	require.NoError(k.b, err)
}

func (k *bare) suspend(sandbox string) {
	stopped := k.expect(func(c change) bool { return !c.isClaim && c.name == sandbox && c.stopped })
	k.setMode(sandbox, sandboxapi.SandboxOperatingModeSuspended)
	stopped()
}
