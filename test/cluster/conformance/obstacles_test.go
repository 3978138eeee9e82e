//go:build cluster

package conformance

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lullwake/lullwake/internal/testkit/providertest"
	"github.com/lullwake/lullwake/pkg/sandbox"
	"github.com/lullwake/lullwake/test/harness"
)

func saying(text string) func(sandbox.Status) bool {
	return func(s sandbox.Status) bool { return strings.Contains(s.Message, text) }
}

func TestPendingSandboxSaysWhy(t *testing.T) {
	t.Parallel()
	const image = "localhost/lullwake-missing:test"
	edited := func(edit func(*harness.Template)) func(*testing.T) (string, string) {
		return func(t *testing.T) (string, string) { return namespace, harness.DefaultNamespace(t).NewPool(0, edit) }
	}
	noneOf := func(kind corev1.ResourceName) func(*testing.T) (string, string) {
		return func(t *testing.T) (string, string) {
			ns := harness.NewNamespace(t)
			quotas := ns.Core.ResourceQuotas(ns.Name)
			_, err := quotas.Create(t.Context(), &corev1.ResourceQuota{
				ObjectMeta: metav1.ObjectMeta{Name: "none"},
				Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{kind: resource.MustParse("0")}},
			}, metav1.CreateOptions{})
			require.NoError(t, err)
			require.Eventually(t, func() bool {
				quota, err := quotas.Get(t.Context(), "none", metav1.GetOptions{})
				return err == nil && len(quota.Status.Used) > 0
			}, patience, tick)
			return ns.Name, ns.NewPool(0)
		}
	}
	for name, test := range map[string]struct {
		arrange func(*testing.T) (namespace, pool string)
		message string
	}{
		"image":        {edited(func(template *harness.Template) { harness.SandboxContainer(template).Image = image }), image},
		"no node":      {edited(unschedulable), "didn't match Pod's node affinity/selector"},
		"pod quota":    {noneOf(corev1.ResourcePods), "exceeded quota: none, requested: pods=1"},
		"volume quota": {noneOf(corev1.ResourcePersistentVolumeClaims), "exceeded quota: none, requested: persistentvolumeclaims=1"},
		"no template": {func(t *testing.T) (string, string) {
			pool := harness.UniqueName()
			harness.DefaultNamespace(t).AddPool(pool, "misspelt", 0, "Recreate")
			return namespace, pool
		}, `"misspelt" not found`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t)
			where, pool := test.arrange(t)
			c.config.Namespaces = []string{where}
			target := c.target()
			target.Namespace, target.Pool = where, pool
			h := providertest.NewHarness(t, target)
			ref := h.Create(h.Ref("stuck")).Ref
			h.AwaitFunc(ref, saying(test.message))

			// A session's last word on a start that timed out comes from another Create.
			status := h.Create(ref)
			require.Equal(t, sandbox.PhasePending, status.Phase)
			require.Contains(t, status.Message, test.message)
		})
	}
}

var volumeSpec = map[string]any{
	"accessModes": []any{"ReadWriteOnce"}, "resources": map[string]any{"requests": map[string]any{"storage": "1Mi"}},
}

// coldName returns the name that a sandbox would get on a cold start.
func (c *cluster) coldName(h *providertest.Harness, ref sandbox.Ref) string {
	h.AwaitFunc(h.CreateFrom(sandbox.Spec{Ref: ref, Pools: []string{"no-such-pool"}}).Ref, saying("not found"))
	name := c.claim().GetName()
	c.phase(h.Provider.Delete(c.t.Context(), ref))
	c.awaitGone(claims, name)
	return name
}

func TestForeignPodOrVolumeIsLeftAlone(t *testing.T) {
	t.Parallel()
	podSpec := map[string]any{
		"schedulingGates": []any{map[string]any{"name": "lullwake.dev/test"}},
		"securityContext": map[string]any{"runAsNonRoot": true, "seccompProfile": map[string]any{"type": "RuntimeDefault"}},
		"containers": []any{map[string]any{"name": "theirs", "image": "unused", "securityContext": map[string]any{
			"allowPrivilegeEscalation": false, "capabilities": map[string]any{"drop": []any{"ALL"}},
		}}},
	}
	for kind, test := range map[string]struct {
		resource schema.GroupVersionResource
		prefix   string
		spec     map[string]any
	}{"Pod": {pods, "", podSpec}, "PersistentVolumeClaim": {volumes, "workspace-", volumeSpec}} {
		t.Run(kind, func(t *testing.T) {
			c, h := setUp(t)
			h.Pool = c.newPool(0)
			ref := h.Ref("squatted")
			name := test.prefix + c.coldName(h, ref)
			c.create(test.resource, kind, name, test.spec)
			// With this label agent-sandbox would take it over.
			require.NoError(t, c.patch(test.resource, name, types.MergePatchType, `{"metadata":{"labels":{"agents.x-k8s.io/adoptable":"true"}}}`))

			_, err := h.Provider.Create(t.Context(), h.Spec(ref))
			require.ErrorIs(t, err, sandbox.ErrRefused)
			require.ErrorContains(t, err, name+" belongs to someone else")
			require.Equal(t, sandbox.PhaseAbsent, c.phase(h.Provider.Delete(t.Context(), ref)))
			theirs := c.find(test.resource, name)
			require.Empty(t, theirs.GetOwnerReferences())
			require.Nil(t, theirs.GetDeletionTimestamp())
		})
	}
}

func TestSleeperDoesNotWakeOnForeignVolume(t *testing.T) {
	c, h := setUp(t)
	ready := h.Start(h.Ref("sleeper"))
	c.deleteInSleep(h, ready)
	name := "workspace-" + ready.Name
	c.awaitGone(volumes, name)
	c.create(volumes, "PersistentVolumeClaim", name, volumeSpec)

	_, err := h.Provider.Resume(t.Context(), ready.Ref, 2)
	require.ErrorIs(t, err, sandbox.ErrRefused)
	require.ErrorContains(t, err, name+" belongs to someone else")
	c.phase(h.Provider.Delete(t.Context(), ready.Ref))
	h.Await(ready, sandbox.PhaseAbsent)
	require.Nil(t, c.find(volumes, name).GetDeletionTimestamp())
}
