// Package provisioner backs each volume claim of a single-node cluster with a
// folder, and deletes the folder when the claim goes.
//
// It stands in for local-path-provisioner, which starts a pod to make each
// folder and another to delete it, and so adds a pod start to every cold start.
package provisioner

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
)

const (
	name      = "lullwake.dev/test-folders"
	className = "standard"

	// provisionedBy tells Kubernetes that deleting the volume is our job.
	provisionedBy = "pv.kubernetes.io/provisioned-by"
)

type provisioner struct {
	api     kubernetes.Interface
	dir     string
	claims  corelisters.PersistentVolumeClaimLister
	volumes corelisters.PersistentVolumeLister
}

// Run creates the default StorageClass and serves it from dir until ctx ends.
func Run(ctx context.Context, api kubernetes.Interface, dir string) error {
	// The class binds at once; waiting for a consumer costs a second in the scheduler.
	_, err := api.StorageV1().StorageClasses().Create(ctx, &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{
			Name:        className,
			Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"},
		},
		Provisioner: name,
	}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("creating the storage class: %w", err)
	}

	changed := make(chan struct{}, 1)
	notify := func(any) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	claims := coreinformers.NewPersistentVolumeClaimInformer(api, metav1.NamespaceAll, 0, nil)
	volumes := coreinformers.NewPersistentVolumeInformer(api, 0, nil)
	for _, informer := range []cache.SharedIndexInformer{claims, volumes} {
		handler := cache.ResourceEventHandlerFuncs{AddFunc: notify, UpdateFunc: func(_, now any) { notify(now) }}
		if _, err := informer.AddEventHandler(handler); err != nil {
			return err
		}
		go informer.RunWithContext(ctx)
	}
	p := provisioner{
		api: api, dir: dir,
		claims:  corelisters.NewPersistentVolumeClaimLister(claims.GetIndexer()),
		volumes: corelisters.NewPersistentVolumeLister(volumes.GetIndexer()),
	}

	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
		case <-retry:
		}
		if err := p.reconcile(ctx); err != nil {
			log.Print(err)
			retry = time.After(time.Second)
		}
	}
}

// reconcile is safe to run on a stale view: at worst it makes a volume for a
// claim that is gone, which Kubernetes then releases.
func (p provisioner) reconcile(ctx context.Context) error {
	claims, claimsErr := p.claims.List(labels.Everything())
	volumes, volumesErr := p.volumes.List(labels.Everything())
	errs := []error{claimsErr, volumesErr}
	for _, claim := range claims {
		class := claim.Spec.StorageClassName
		if class != nil && *class == className && claim.Spec.VolumeName == "" && claim.DeletionTimestamp == nil {
			errs = append(errs, p.provision(ctx, claim))
		}
	}
	for _, volume := range volumes {
		if volume.Annotations[provisionedBy] == name && volume.Status.Phase == corev1.VolumeReleased &&
			volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete && volume.DeletionTimestamp == nil {
			errs = append(errs, p.delete(ctx, volume))
		}
	}
	return errors.Join(errs...)
}

func (p provisioner) provision(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	volume := VolumeFor(claim, p.dir)
	if _, err := p.volumes.Get(volume.Name); err == nil {
		return nil
	}
	// The kubelet does not apply fsGroup to a hostPath volume.
	path := volume.Spec.HostPath.Path
	if err := errors.Join(os.MkdirAll(path, 0o777), os.Chmod(path, 0o777)); err != nil {
		return err
	}
	_, err := p.api.CoreV1().PersistentVolumes().Create(ctx, volume, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("creating a volume for %s/%s: %w", claim.Namespace, claim.Name, err)
	}
	return nil
}

// VolumeFor returns the volume of a claim that names its class. Its folder is in dir, and has its name.
func VolumeFor(claim *corev1.PersistentVolumeClaim, dir string) *corev1.PersistentVolume {
	volume := "pvc-" + string(claim.UID)
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: volume, Annotations: map[string]string{provisionedBy: name}},
		Spec: corev1.PersistentVolumeSpec{
			StorageClassName:              *claim.Spec.StorageClassName,
			Capacity:                      claim.Spec.Resources.Requests,
			AccessModes:                   claim.Spec.AccessModes,
			PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
			PersistentVolumeSource:        corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: filepath.Join(dir, volume)}},
			ClaimRef:                      &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
		},
	}
}

// delete removes the folder first, so that a failure leaves the volume to retry with.
func (p provisioner) delete(ctx context.Context, volume *corev1.PersistentVolume) error {
	if err := os.RemoveAll(filepath.Join(p.dir, volume.Name)); err != nil {
		return err
	}
	err := p.api.CoreV1().PersistentVolumes().Delete(ctx, volume.Name, metav1.DeleteOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting the volume %s: %w", volume.Name, err)
	}
	return nil
}
