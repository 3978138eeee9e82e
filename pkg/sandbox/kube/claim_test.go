package kube

import (
	"net/http"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox/internal/naming"
)

func TestSessionLabelsAreSafeAndApart(t *testing.T) {
	long := strings.Repeat("x", 100)
	given := map[string]string{
		"team": "blue", "Team": "Blue Team ✓", "tenant": "other", tenantLabel: "other", "-": "",
		"a/b": "1", "a-b": "2", naming.Digested("a/b", "a/b"): "3", long + "a": long + "a", long + "b": long + "b",
	}
	ours, all := installation("test").labels(testRef, nil), installation("test").labels(testRef, given)
	require.Empty(t, validation.ValidateLabels(all, nil))
	require.Len(t, all, len(ours)+len(given))
	require.Subset(t, all, ours)
	require.Equal(t, "blue", all["label.lullwake.sandbox.users.io/team"])
}

func TestVolumesThatATemplateOffers(t *testing.T) {
	template := &claimapi.SandboxTemplate{ObjectMeta: metav1.ObjectMeta{Name: "t", Annotations: map[string]string{replaceableAnnotation: "runner, data"}}}
	template.Spec.PodTemplate.Spec = corev1.PodSpec{
		Volumes: []corev1.Volume{{Name: "runner"}, {Name: "data"}, {Name: "secrets"}},
		Containers: []corev1.Container{{VolumeMounts: []corev1.VolumeMount{
			{Name: "runner", MountPath: "/lullwake/"}, {Name: "data"}, {Name: "secrets"}, {Name: "workspace"},
		}}},
	}
	for name, refusal := range map[string]string{
		"data": "", "workspace": "", "runner": "holds the runner", "secrets": "is SandboxTemplate t's own", "dat": `mounts no volume named "dat"`,
	} {
		claims, err := volumeClaims([]events.Volume{{Name: name, Size: "1Gi"}}, template)
		if refusal != "" {
			require.ErrorContains(t, err, refusal)
			continue
		}
		require.NoError(t, err)
		require.Equal(t, []string{name}, volumeNames(claims))
		require.Nil(t, claims[0].Spec.StorageClassName, "an empty name would turn the default class off")
	}
}

func TestPoolsWithReadyMembersShareTheClaims(t *testing.T) {
	p := providerFor(t, func(w http.ResponseWriter, r *http.Request) {
		pool := claimapi.SandboxWarmPool{ObjectMeta: metav1.ObjectMeta{Name: path.Base(r.URL.Path)}}
		if strings.HasPrefix(pool.Name, "ready") {
			pool.Status.ReadyReplicas = 3
		}
		answer(http.StatusOK, pool)(w, r)
	})
	chosen := map[string]bool{}
	for range 40 {
		pool, err := p.choosePool(t.Context(), "sandboxes", []string{"empty-1", "ready-1", "empty-2", "ready-2", "empty-3"})
		require.NoError(t, err)
		chosen[pool] = true
	}
	require.Equal(t, map[string]bool{"ready-1": true, "ready-2": true}, chosen)
}
