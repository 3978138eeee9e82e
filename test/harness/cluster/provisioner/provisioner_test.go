package provisioner

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
)

func TestReconcileDeletesOnlyItsOwnReleasedVolumes(t *testing.T) {
	api, dir := fake.NewSimpleClientset(), t.TempDir()
	volumes := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	for volumeName, change := range map[string]func(*corev1.PersistentVolume){
		"bound":    func(v *corev1.PersistentVolume) { v.Status.Phase = corev1.VolumeBound },
		"foreign":  func(v *corev1.PersistentVolume) { v.Annotations[provisionedBy] = "example.com/other" },
		"released": func(*corev1.PersistentVolume) {},
		"retained": func(v *corev1.PersistentVolume) {
			v.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
		},
	} {
		volume := &corev1.PersistentVolume{
			ObjectMeta: metav1.ObjectMeta{Name: volumeName, Annotations: map[string]string{provisionedBy: name}},
			Spec:       corev1.PersistentVolumeSpec{PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete},
			Status:     corev1.PersistentVolumeStatus{Phase: corev1.VolumeReleased},
		}
		change(volume)
		require.NoError(t, api.Tracker().Add(volume))
		require.NoError(t, volumes.Add(volume))
		require.NoError(t, os.Mkdir(filepath.Join(dir, volumeName), 0o755))
	}
	p := provisioner{
		api: api, dir: dir,
		claims:  corelisters.NewPersistentVolumeClaimLister(cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)),
		volumes: corelisters.NewPersistentVolumeLister(volumes),
	}

	require.NoError(t, p.reconcile(t.Context()))
	require.NoError(t, p.reconcile(t.Context()), "on a view that is now stale")

	left, err := api.CoreV1().PersistentVolumes().List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	var names []string
	for _, volume := range left.Items {
		names = append(names, volume.Name)
		assert.DirExists(t, filepath.Join(dir, volume.Name))
	}
	assert.ElementsMatch(t, []string{"bound", "foreign", "retained"}, names)
	assert.NoDirExists(t, filepath.Join(dir, "released"))
}
