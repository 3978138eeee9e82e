package doctor

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"
)

const (
	defaultClassAnnotation = "storageclass.kubernetes.io/is-default-class"
	// theDefault stands for a claim that names no class. No class can have this name.
	theDefault = "(default)"
)

// storageClasses checks those of a template that are not in checked, and adds them.
func (k *Cluster) storageClasses(ctx context.Context, template *claimapi.SandboxTemplate, checked map[string]bool) {
	var classes []*string
	for _, claim := range template.Spec.VolumeClaimTemplates {
		classes = append(classes, claim.Spec.StorageClassName)
	}
	for _, volume := range template.Spec.PodTemplate.Spec.Volumes {
		if volume.Ephemeral != nil && volume.Ephemeral.VolumeClaimTemplate != nil {
			classes = append(classes, volume.Ephemeral.VolumeClaimTemplate.Spec.StorageClassName)
		}
	}
	for _, class := range classes {
		// The empty name asks for a volume that was made by hand.
		if name := *cmp.Or(class, new(theDefault)); name != "" && !checked[name] {
			checked[name] = true
			k.report.on("storage-class", name, k.storageClass(ctx, name, template.Name))
		}
	}
}

func (k *Cluster) storageClass(ctx context.Context, name, template string) Finding {
	classes, err := k.storage.StorageClasses().List(ctx, metav1.ListOptions{})
	if err != nil {
		return unread(err)
	}
	var found *storagev1.StorageClass
	for _, class := range classes.Items {
		// Of several defaults, Kubernetes takes the newest.
		isDefault := class.Annotations[defaultClassAnnotation] == "true" && (found == nil || found.CreationTimestamp.Before(&class.CreationTimestamp))
		if class.Name == name || name == theDefault && isDefault {
			found = &class
		}
	}
	switch {
	case found == nil && name == theDefault:
		return fail("the template "+template+" names no storage class, and the cluster has no default",
			"Set storageClassName in the template, or make a class the default:\nkubectl annotate storageclass NAME "+defaultClassAnnotation+"=true")
	case found == nil:
		return fail("the template "+template+" names a storage class that does not exist", "Create it, or name one of these in the template:\nkubectl get storageclasses")
	case found.ReclaimPolicy != nil && *found.ReclaimPolicy == corev1.PersistentVolumeReclaimRetain:
		return warn(found.Name+" retains its volumes, so every closed session leaves a disk behind", "Name a class with reclaimPolicy: Delete in the template "+template+".")
	}
	return pass("%s, by %s", found.Name, found.Provisioner)
}
