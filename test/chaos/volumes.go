package chaos

import (
	"context"
	"errors"
	"log"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"

	"github.com/lullwake/lullwake/test/harness/cluster/provisioner"
)

const (
	// storageClass has no provisioner but the run. The cluster's deletes the volumes that are released.
	storageClass = "chaos"
	volumesDir   = disksDir + "/volumes"
)

func (n *namespace) volumeDisk(name string) disk {
	return disk{n.node, filepath.Join(volumesDir, name), volumeSize}
}

// provision gives each volume claim a disk, until ctx ends.
func (n *namespace) provision(ctx context.Context) {
	_, claims := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(n.core.RESTClient(), "persistentvolumeclaims", n.name, fields.Everything()),
		ObjectType:    &corev1.PersistentVolumeClaim{},
		Handler: cache.ResourceEventHandlerFuncs{AddFunc: func(added any) {
			if err := n.addVolume(ctx, added.(*corev1.PersistentVolumeClaim)); err != nil && ctx.Err() == nil {
				log.Print(err)
			}
		}},
	})
	go n.unmountReleased(ctx)
	claims.RunWithContext(ctx)
}

func (n *namespace) addVolume(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	volume := provisioner.VolumeFor(claim, volumesDir)
	if err := n.volumeDisk(volume.Name).mount(); err != nil {
		return err
	}
	return retry(ctx, func(ctx context.Context) error {
		if _, err := n.core.PersistentVolumes().Create(ctx, volume, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
			return err
		}
		return nil
	})
}

func (n *namespace) unmountReleased(ctx context.Context) {
	_, volumes := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(n.core.RESTClient(), "persistentvolumes", "", fields.Everything()),
		ObjectType:    &corev1.PersistentVolume{},
		Handler: cache.ResourceEventHandlerFuncs{DeleteFunc: func(deleted any) {
			name, _ := cache.DeletionHandlingMetaNamespaceKeyFunc(deleted) // A volume has a name.
			d := n.volumeDisk(name)
			// The checker keeps a file open there, and with it all that is not removed.
			entries, err := os.ReadDir(d.path())
			if err != nil {
				return // It is not the run's.
			}
			for _, entry := range entries {
				err = errors.Join(err, os.RemoveAll(filepath.Join(d.path(), entry.Name())))
			}
			if err := errors.Join(err, n.node.UnmountDisk(d.dir)); err != nil && ctx.Err() == nil {
				log.Print(err)
			}
		}},
	})
	volumes.RunWithContext(ctx)
}
