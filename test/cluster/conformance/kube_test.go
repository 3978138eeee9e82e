//go:build cluster

package conformance

import (
	"net/http"
	"runtime/pprof"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/streaming/pkg/httpstream/wsstream"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/internal/testkit/providertest"
	"github.com/lullwake/lullwake/pkg/sandbox"
	"github.com/lullwake/lullwake/test/harness"
)

func TestConformance(t *testing.T) {
	// The suite also has the watcher play a second worker.
	worker, watcher := newUser(t, workerRole), newUser(t, workerRole, watcherRole)
	pool := harness.DefaultNamespace(t).NewPool(1, func(template *harness.Template) {
		template.Spec.EnvVarsInjectionPolicy = claimapi.EnvVarsInjectionPolicyAllowed
	})
	providertest.Run(t, func(t *testing.T) providertest.Target {
		c := newCluster(t)
		c.config.REST.Impersonate = worker
		target := c.target()
		c.config.REST = rest.CopyConfig(c.config.REST)
		c.config.REST.Impersonate = watcher
		target.Pool, target.Watcher = pool, c.provider()
		return target
	})
}

func TestObjectsFromWarmPoolToAbsent(t *testing.T) {
	c, h := setUp(t)
	h.Pool = c.newPool(1)
	harness.DefaultNamespace(t).AwaitMembers(h.Pool, 1)

	ready := h.Start(h.Ref("My_Session"))
	require.True(t, ready.Warm)
	claim, volume := c.claim(), "workspace-"+ready.Name
	for _, object := range []*unstructured.Unstructured{claim, c.find(pods, ready.Name)} {
		require.Subset(t, object.GetLabels(), map[string]string{labelDomain + "tenant": "conformance", labelDomain + "session": "My_Session"})
	}

	suspending, err := h.Provider.Suspend(t.Context(), ready.Ref, 1)
	require.NoError(t, err)
	h.Await(suspending, sandbox.PhaseSuspended)
	require.Nil(t, c.find(pods, ready.Name))
	phase, _, _ := unstructured.NestedString(c.find(volumes, volume).Object, "status", "phase")
	require.Equal(t, "Bound", phase)

	resuming, err := h.Provider.Resume(t.Context(), ready.Ref, 2)
	require.NoError(t, err)
	h.Await(resuming, sandbox.PhaseReady)

	release := c.hold(volumes, volume)
	require.Equal(t, sandbox.PhaseDeleting, c.phase(h.Provider.Delete(t.Context(), ready.Ref)))
	c.awaitGone(pods, ready.Name)
	require.Equal(t, sandbox.PhaseDeleting, c.phase(h.Provider.Get(t.Context(), ready.Ref)), "the workspace is still there")
	release()
	h.Await(ready, sandbox.PhaseAbsent)
	require.Nil(t, c.find(claims, claim.GetName()))
	require.Nil(t, c.find(sandboxes, ready.Name))
	require.Nil(t, c.find(pods, ready.Name))
	require.Nil(t, c.find(volumes, volume))
}

func TestMissingWarmPoolIsExplainedAndAwaited(t *testing.T) {
	c, h := setUp(t)
	h.Pool = c.config.Installation
	created := h.Create(h.Ref("early"))
	waiting := h.AwaitFunc(created.Ref, func(s sandbox.Status) bool { return strings.Contains(s.Message, "not found") })
	require.Equal(t, sandbox.PhasePending, waiting.Phase)
	require.Contains(t, waiting.Message, h.Pool)
	require.Equal(t, sandbox.PhasePending, c.phase(h.Provider.Suspend(t.Context(), created.Ref, 1)))

	c.newPool(0)
	require.False(t, h.Await(created, sandbox.PhaseReady).Warm)
}

func TestForeignClaimIsLeftAlone(t *testing.T) {
	c, h := setUp(t)
	ready := h.Start(h.Ref("taken"))
	name := c.claim().GetName()
	t.Cleanup(func() { c.remove(claims, name) })
	require.NoError(t, c.patch(claims, name, types.MergePatchType, `{"metadata":{"annotations":{"lullwake.dev/session":"other"}}}`))

	_, err := h.Provider.Create(t.Context(), h.Spec(ready.Ref))
	require.ErrorIs(t, err, sandbox.ErrRefused)
	require.Equal(t, sandbox.PhaseAbsent, c.phase(h.Provider.Suspend(t.Context(), ready.Ref, 1)))
	require.Equal(t, sandbox.PhaseAbsent, c.phase(h.Provider.Delete(t.Context(), ready.Ref)))
	require.Nil(t, c.find(claims, name).GetDeletionTimestamp())
	box := c.find(sandboxes, ready.Name)
	require.Nil(t, box.GetDeletionTimestamp())
	require.Equal(t, ready.Generation, box.GetGeneration())
}

func TestForeignSandboxIsLeftAlone(t *testing.T) {
	c, h := setUp(t)
	h.Pool = c.config.Installation // Missing for now, so that the claim stays unbound.
	ref := h.Create(h.Ref("squatted")).Ref
	name := c.claim().GetName()
	c.create(sandboxes, "Sandbox", name, map[string]any{
		"operatingMode": "Suspended",
		"podTemplate":   map[string]any{"spec": map[string]any{"containers": []any{map[string]any{"name": "theirs", "image": "unused"}}}},
	})
	c.newPool(0)

	stuck := h.AwaitFunc(ref, func(s sandbox.Status) bool { return strings.Contains(s.Message, "not controlled by claim") })
	require.Empty(t, stuck.UID)
	require.Equal(t, sandbox.PhasePending, c.phase(h.Provider.Resume(t.Context(), ref, 1)))
	c.phase(h.Provider.Delete(t.Context(), ref))
	h.Await(stuck, sandbox.PhaseAbsent)
	theirs := c.find(sandboxes, name)
	require.Nil(t, theirs.GetDeletionTimestamp())
	require.EqualValues(t, 1, theirs.GetGeneration())
}

func TestInstallationsStayApart(t *testing.T) {
	_, ours := setUp(t)
	c := newCluster(t)
	theirs := providertest.NewHarness(t, c.target())
	ref := theirs.Start(theirs.Ref("shared-name")).Ref
	require.Equal(t, sandbox.PhaseAbsent, c.phase(ours.Provider.Delete(t.Context(), ref)))
	require.Equal(t, sandbox.PhaseReady, c.phase(theirs.Provider.Get(t.Context(), ref)))
	require.Empty(t, ours.Reports(ref))
	listed, err := ours.Provider.List(t.Context(), namespace)
	require.NoError(t, err)
	require.Empty(t, listed)
}

func TestOrphanedSandboxIsNotAbsent(t *testing.T) {
	c, h := setUp(t)
	ready := h.Start(h.Ref("orphan"))
	name := c.claim().GetName()
	require.NoError(t, c.in(claims).Delete(t.Context(), name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}))
	c.awaitGone(claims, name)
	require.Equal(t, sandbox.PhaseDeleting, c.phase(h.Provider.Get(t.Context(), ready.Ref)))
	listed, err := h.Provider.List(t.Context(), namespace)
	require.NoError(t, err)
	require.Equal(t, []sandbox.Ref{ready.Ref}, listed)

	require.Equal(t, sandbox.PhaseDeleting, c.phase(h.Provider.Delete(t.Context(), ready.Ref)))
	h.Await(ready, sandbox.PhaseAbsent)
	require.Nil(t, c.find(pods, ready.Name))
	c.awaitGone(volumes, "workspace-"+ready.Name)
}

func TestReplacedSandboxHasAnotherUID(t *testing.T) {
	c, h := setUp(t)
	first := h.Start(h.Ref("replaced"))
	c.remove(sandboxes, first.Name)
	second := h.AwaitFunc(first.Ref, func(s sandbox.Status) bool { return s.UID != "" && s.UID != first.UID })
	require.NotEqual(t, first.PodUID, second.PodUID)
}

func TestMissingNamespaceIsNotAbsent(t *testing.T) {
	c, h := setUp(t)
	ref := h.Ref("nowhere")
	ref.Namespace = c.config.Installation
	_, createErr := h.Provider.Create(t.Context(), h.Spec(ref))
	_, getErr := h.Provider.Get(t.Context(), ref)
	for _, err := range []error{createErr, getErr} {
		require.ErrorIs(t, err, sandbox.ErrRefused)
		require.ErrorContains(t, err, `namespaces "`+ref.Namespace+`" not found`)
	}
}

func TestDeniedCallsAreRefused(t *testing.T) {
	c, h := setUp(t)
	c.config.REST.Impersonate = rest.ImpersonationConfig{UserName: "lullwake-test-without-roles"}
	denied, ref := c.provider(), h.Ref("denied")
	_, createErr := denied.Create(t.Context(), h.Spec(ref))
	_, getErr := denied.Get(t.Context(), ref)
	_, dialErr := denied.Dial(t.Context(), sandbox.Endpoint{Ref: ref, Name: "denied", Container: h.Container})
	for _, err := range []error{createErr, getErr, dialErr} {
		require.ErrorIs(t, err, sandbox.ErrRefused)
		require.ErrorContains(t, err, "is forbidden")
	}
}

func TestDialSaysWhyItFailed(t *testing.T) {
	_, h := setUp(t)
	ready := h.Start(h.Ref("dial"))
	_, err := h.Provider.Dial(t.Context(), sandbox.Endpoint{Ref: ready.Ref, Name: ready.Name, Container: "misspelt"})
	require.ErrorContains(t, err, "container misspelt is not valid")
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func TestDialFallsBackToSPDY(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	var spoiled atomic.Bool
	c.config.REST.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			if request.Method == http.MethodGet && strings.HasSuffix(request.URL.Path, "/exec") {
				request.Header[wsstream.WebSocketProtocolHeader] = []string{"unknown"}
				spoiled.Store(true)
			}
			return next.RoundTrip(request)
		})
	})
	h := providertest.NewHarness(t, c.target())
	require.Equal(t, "hi\n", h.Shell(h.Start(h.Ref("spdy")), "echo hi"))
	require.True(t, spoiled.Load())
}

// It looks at every goroutine, so it must not run in parallel.
func TestClosedStreamLeavesNoGoroutine(t *testing.T) {
	h := providertest.NewHarness(t, newCluster(t).target())
	ready := h.Start(h.Ref("tidy"))
	streaming := func() (found []string) {
		var stacks strings.Builder
		_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1)
		for stack := range strings.SplitSeq(stacks.String(), "\n\n") {
			if strings.Contains(stack, "/remotecommand") {
				found = append(found, stack)
			}
		}
		return found
	}
	conn, err := h.Provider.Dial(t.Context(), sandbox.Endpoint{Ref: ready.Ref, Name: ready.Name, Container: h.Container})
	require.NoError(t, err)
	require.NotEmpty(t, streaming())
	require.NoError(t, conn.Close())
	h.Shell(ready, "echo hi")
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.Empty(t, streaming()) }, patience, tick)
}
