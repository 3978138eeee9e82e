//go:build linux && cluster

package compare

import (
	"context"
	"errors"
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

// bare is the baseline: client-go on its own, with its connection and its watches already open,
// and a pool of plain pods.
type bare struct {
	*harness.Namespace
	b    *testing.B
	rest *rest.Config
	pool string

	mu       sync.Mutex
	changes  []change
	expected []expectation
}

type expectation struct {
	matches func(change) bool
	seen    chan change
}

// change is what a watch showed of a claim or a Sandbox.
type change struct {
	at             time.Time
	isClaim        bool
	name           string
	sandbox        string
	suspend        bool
	ready, stopped bool
}

// plain leaves of the shipped template what someone without Lullwake would have written: the same
// image, limits, volume and NetworkPolicy, with no runner and nothing that installs one.
func plain(template *harness.Template) {
	pod := &template.Spec.PodTemplate.Spec
	shipped := harness.SandboxContainer(template)
	pod.InitContainers, pod.Volumes, pod.Containers = nil, nil, []corev1.Container{{
		Name: container, Image: shipped.Image, ImagePullPolicy: shipped.ImagePullPolicy,
		Command:         []string{"sh", "-c", "trap exit TERM; sleep inf & wait"},
		SecurityContext: shipped.SecurityContext, Resources: shipped.Resources,
		VolumeMounts: []corev1.VolumeMount{{Name: "workspace", MountPath: plainWorkspace}},
	}}
}

const container, plainWorkspace = "sandbox", "/sandbox"

func newBare(b *testing.B, config *rest.Config, namespace *harness.Namespace, ready int) *bare {
	k := &bare{Namespace: namespace, b: b, rest: config, pool: newPool(namespace, ready, plain)}
	k.watch(namespace.Extensions.RESTClient(), "sandboxclaims", &claimapi.SandboxClaim{})
	k.watch(namespace.Agents.RESTClient(), "sandboxes", &sandboxapi.Sandbox{})
	return k
}

func (k *bare) watch(client cache.Getter, resource string, kind runtime.Object) {
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client, resource, k.Name, fields.Everything()), ObjectType: kind,
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    k.see,
			UpdateFunc: func(_, object any) { k.see(object) },
		},
	})
	go informer.RunWithContext(k.b.Context())
	require.True(k.b, cache.WaitForCacheSync(k.b.Context().Done(), informer.HasSynced))
}

func (k *bare) see(object any) {
	c := change{at: time.Now()}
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
	k.changes = append(k.changes, c)
	k.expected = slices.DeleteFunc(k.expected, func(e expectation) bool {
		if e.matches(c) {
			e.seen <- c
			return true
		}
		return false
	})
}

// since returns the changes that match, from a time on.
func (k *bare) since(began time.Time, matches func(change) bool) []change {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(k.changes), func(c change) bool { return c.at.Before(began) || !matches(c) })
}

// after makes a request, and waits for the first change from then on that matches.
func (k *bare) after(request func(context.Context) error, matches func(change) bool) (change, error) {
	ctx, cancel := patience(k.b)
	defer cancel()
	seen := make(chan change, 1)
	k.mu.Lock()
	k.expected = append(k.expected, expectation{matches, seen})
	k.mu.Unlock()
	if err := request(ctx); err != nil {
		return change{}, err
	}
	select {
	case c := <-seen:
		return c, nil
	case <-ctx.Done():
		return change{}, errors.New("the cluster did not show what was expected")
	}
}

func (k *bare) exec(pod, line string, stdout io.Writer) error {
	request := k.Core.RESTClient().Post().Namespace(k.Name).Resource("pods").Name(pod).SubResource("exec").
		VersionedParams(&corev1.PodExecOptions{Container: container, Command: []string{"sh", "-c", line}, Stdout: true, Stderr: true}, scheme.ParameterCodec)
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

// start claims a sandbox, waits for it, runs the command in it, and returns its name.
func (k *bare) start() (sandbox string, err error) {
	claim := &claimapi.SandboxClaim{ObjectMeta: metav1.ObjectMeta{Name: harness.UniqueName(), Labels: map[string]string{benchLabel: k.pool}}}
	claim.Spec.WarmPoolRef.Name = k.pool
	bound, err := k.after(func(ctx context.Context) error {
		_, err := k.Extensions.SandboxClaims(k.Name).Create(ctx, claim, metav1.CreateOptions{})
		return err
	}, func(c change) bool { return c.isClaim && c.name == claim.Name && c.ready })
	if err != nil {
		return "", err
	}
	return bound.sandbox, k.echo(bound.sandbox)
}

// awake starts sandboxes, and returns their names.
func (k *bare) awake(n int) []string {
	pods := make([]string, n)
	require.NoError(k.b, atOnce(n, func(i int) (err error) {
		pods[i], err = k.start()
		return err
	}))
	return pods
}

// release returns when the claims and all that they own are gone, as closing a session does.
func (k *bare) release() {
	claims, ours := k.Extensions.SandboxClaims(k.Name), metav1.ListOptions{LabelSelector: benchLabel + "=" + k.pool}
	require.NoError(k.b, claims.DeleteCollection(k.b.Context(), metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationForeground)}, ours))
	await(k.b, "the claims to go", func() bool {
		left, err := claims.List(k.b.Context(), ours)
		return err == nil && len(left.Items) == 0
	})
}

// setMode returns when the Sandbox is ready or, if it is to be suspended, when its pod is gone.
func (k *bare) setMode(sandbox string, mode sandboxapi.SandboxOperatingMode) error {
	suspend := mode == sandboxapi.SandboxOperatingModeSuspended
	_, err := k.after(func(ctx context.Context) error {
		patch := []byte(`{"spec":{"operatingMode":"` + mode + `"}}`)
		_, err := k.Agents.Sandboxes(k.Name).Patch(ctx, sandbox, types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	}, func(c change) bool {
		return !c.isClaim && c.name == sandbox && c.suspend == suspend && (suspend && c.stopped || !suspend && c.ready)
	})
	return err
}
