//go:build cluster

package conformance

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lullwake/lullwake/internal/testkit/providertest"
	"github.com/lullwake/lullwake/pkg/sandbox"
	"github.com/lullwake/lullwake/test/harness"
)

func TestWarmPoolMemberIsOutdatedOnlyByItsTemplate(t *testing.T) {
	_, h := setUp(t)
	ns := harness.DefaultNamespace(t)
	h.Pool = ns.NewPool(1, func(template *harness.Template) {
		// What agent-sandbox then fills in must not count as a difference.
		template.Spec.NetworkPolicy, template.Spec.FailedPodPolicy = nil, ""
		template.Spec.PodTemplate.Spec.AutomountServiceAccountToken = nil
	})
	ns.AwaitMembers(h.Pool, 1)
	ready := h.Start(h.Ref("member"))
	require.True(t, ready.Warm)
	outdatedAfter := func(edit func(*harness.Template)) bool {
		ns.EditTemplate(h.Pool, edit)
		outdated, err := h.Provider.Outdated(t.Context(), ready.Ref)
		require.NoError(t, err)
		return outdated
	}
	require.False(t, outdatedAfter(func(template *harness.Template) {
		template.Spec.PodTemplate.ObjectMeta.Labels = map[string]string{"handed-on": "anyway"}
	}))
	require.True(t, outdatedAfter(func(template *harness.Template) { template.Spec.Service = new(true) }))
	require.False(t, outdatedAfter(func(template *harness.Template) { template.Spec.Service = nil }))
	require.True(t, outdatedAfter(func(template *harness.Template) { harness.SandboxContainer(template).WorkingDir = "/tmp" }))
}

func TestOnDemandWarmPoolGoesWithItsTemplate(t *testing.T) {
	c, h := setUp(t)
	h.Pool = harness.DefaultNamespace(t).NewPool(0, unschedulable)
	spec := h.Spec(h.Ref("on-demand"))
	spec.OnDemand = true
	h.CreateFrom(spec)
	pool, _, _ := unstructured.NestedString(c.claim().Object, "spec", "warmPoolRef", "name")
	require.NotEqual(t, h.Pool, pool)

	require.NoError(t, c.patch(pools, pool, types.MergePatchType, `{"spec":{"replicas":1}}`))
	spec.Session = "second"
	_, err := h.Provider.Create(t.Context(), spec)
	require.ErrorIs(t, err, sandbox.ErrRefused, "a pool with members would not start it on demand")

	c.remove(templates, h.Pool)
	c.awaitGone(pools, pool)
}

func TestClaimsSpreadOverWarmPoolsThatExist(t *testing.T) {
	c, h := setUp(t)
	ns := harness.DefaultNamespace(t)
	first, second := harness.UniqueName(), harness.UniqueName()
	ns.AddPool(first, "no-such-template", 0, "Recreate")
	ns.AddPool(second, "no-such-template", 0, "Recreate")
	chosen := map[string]bool{}
	for i := 0; i < 5 || len(chosen) < 2; i++ {
		require.Less(t, i, 40, "every claim went to %v", chosen)
		h.CreateFrom(sandbox.Spec{Ref: h.Ref(fmt.Sprint(i)), Pools: []string{"no-such-pool", first, second}})
		for _, claim := range c.claims() {
			pool, _, _ := unstructured.NestedString(claim.Object, "spec", "warmPoolRef", "name")
			chosen[pool] = true
		}
	}
	require.Equal(t, map[string]bool{first: true, second: true}, chosen)
}

func TestUpdateWritesOnlyWhatDiffers(t *testing.T) {
	c, h := setUp(t)
	h.Pool = c.config.Installation // It is missing, so there is no pod to wait for.
	spec := h.Spec(h.Ref("settings"))
	spec.Settings = sandbox.Settings{Labels: map[string]string{"old": "1", "a/b": "1"}, ExpiresAt: time.Now().Add(time.Hour)}
	h.AwaitFunc(h.CreateFrom(spec).Ref, saying("not found"))
	require.NoError(t, c.patch(claims, c.claim().GetName(), types.MergePatchType, `{"metadata":{"labels":{"theirs":"kept"}}}`))

	c.config.REST.Impersonate = newUser(t, watcherRole)
	require.NoError(t, c.provider().Update(t.Context(), spec.Ref, spec.Settings), "a reader can, since nothing is written")

	require.NoError(t, h.Provider.Update(t.Context(), spec.Ref, sandbox.Settings{Labels: map[string]string{"new": "2"}}))
	claim := c.claim()
	forPod, _, _ := unstructured.NestedStringMap(claim.Object, "spec", "additionalPodMetadata", "labels")
	require.Len(t, forPod, 5)
	require.Equal(t, "2", forPod["label."+labelDomain+"new"])
	forPod["theirs"], forPod["agents.x-k8s.io/created-by"] = "kept", "lullwake"
	require.Equal(t, forPod, claim.GetLabels())
	require.NotContains(t, claim.Object["spec"], "lifecycle")
}

func TestExpiredClaimHasLostItsWorkspace(t *testing.T) {
	t.Parallel()
	for _, policy := range []string{"Delete", "DeleteForeground", "Retain"} {
		t.Run(policy, func(t *testing.T) {
			c, h := setUp(t)
			ready := h.Start(h.Ref("expiring"))
			expireAt := func(when time.Time) {
				require.NoError(t, h.Provider.Update(t.Context(), ready.Ref, sandbox.Settings{ExpiresAt: when, ShutdownPolicy: policy}))
			}
			expireAt(time.Now())
			h.Await(sandbox.Status{Ref: ready.Ref}, sandbox.PhaseDeleting)
			c.awaitGone(volumes, "workspace-"+ready.Name)
			if policy == "Retain" {
				generation := c.claim().GetGeneration()
				expireAt(time.Now().Add(time.Hour))
				require.Equal(t, generation, c.claim().GetGeneration(), "it is not revived")
				retained := h.Create(ready.Ref)
				require.Equal(t, sandbox.PhaseDeleting, retained.Phase)
				require.Contains(t, retained.Message, "Claim expired")
				c.phase(h.Provider.Delete(t.Context(), ready.Ref))
			}
			h.Await(ready, sandbox.PhaseAbsent)
			require.Empty(t, c.claims())
		})
	}
}

func TestWatchFollowsNamespaces(t *testing.T) {
	t.Parallel()
	c, added := newCluster(t), harness.NewNamespace(t)
	target := c.target()
	c.config.REST.Impersonate = newUser(t, watcherRole)
	watcher := c.provider()
	target.Watcher, target.Pool = watcher, "no-such-pool"
	h := providertest.NewHarness(t, target)
	create := func(session, namespace string) sandbox.Ref {
		ref := h.Ref(session)
		ref.Namespace = namespace
		return h.Create(ref).Ref
	}
	seen := saying("not found")
	first, waiting := create("first", namespace), create("waiting", added.Name)
	h.AwaitFunc(first, seen)
	require.Empty(t, h.Reports(waiting))

	watcher.SetNamespaces([]string{namespace, added.Name})
	h.AwaitFunc(waiting, seen)
	h.AwaitFunc(create("second", namespace), seen)

	watcher.SetNamespaces([]string{added.Name})
	h.AwaitFunc(create("third", added.Name), seen)
	dropped := create("dropped", namespace)
	h.AwaitFunc(create("fourth", added.Name), seen)
	require.Empty(t, h.Reports(dropped))
}

func TestVolumeReplacedInSleepIsReported(t *testing.T) {
	c, h := setUp(t)
	first := h.Start(h.Ref("sleeper"))
	require.NotEmpty(t, first.Storage)
	missing := c.deleteInSleep(h, first)
	require.NotEmpty(t, missing.Storage, "that would mean unknown")

	// Any change to the Sandbox has agent-sandbox make the volume again.
	require.NoError(t, h.Provider.Update(t.Context(), first.Ref, sandbox.Settings{Labels: map[string]string{"a": "b"}}))
	replaced := h.AwaitFunc(first.Ref, func(s sandbox.Status) bool {
		return !slices.Contains([]string{"", first.Storage, missing.Storage}, s.Storage)
	})
	require.Equal(t, sandbox.PhaseSuspended, replaced.Phase)
	require.Equal(t, first.UID, replaced.UID)
	read, err := h.Provider.Get(t.Context(), first.Ref)
	require.NoError(t, err)
	require.Equal(t, replaced.Storage, read.Storage)
}

// deleteInSleep suspends a sandbox and deletes its workspace, and returns the report of that.
func (c *cluster) deleteInSleep(h *providertest.Harness, ready sandbox.Status) sandbox.Status {
	c.t.Helper()
	suspending, err := h.Provider.Suspend(c.t.Context(), ready.Ref, 1)
	require.NoError(c.t, err)
	h.Await(suspending, sandbox.PhaseSuspended)
	require.NoError(c.t, c.in(volumes).Delete(c.t.Context(), "workspace-"+ready.Name, metav1.DeleteOptions{}))
	return h.AwaitFunc(ready.Ref, func(s sandbox.Status) bool { return s.Phase == sandbox.PhaseSuspended && s.Storage != ready.Storage })
}

func unschedulable(template *harness.Template) {
	template.Spec.PodTemplate.Spec.NodeSelector = map[string]string{corev1.LabelHostname: "no-such-node"}
}
