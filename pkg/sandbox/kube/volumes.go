package kube

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	sandboxapi "sigs.k8s.io/agent-sandbox/api/v1beta1"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/internal/podspec"
	"github.com/lullwake/lullwake/pkg/events"
)

// replaceableAnnotation, on a template, lists the pod's volumes that only hold the place of one
// that a session may bring, separated by commas.
const replaceableAnnotation = "lullwake.dev/replaceable-volumes"

// volumeClaims checks a session's volumes against the template, and returns them as a claim has them.
func volumeClaims(volumes []events.Volume, template *claimapi.SandboxTemplate) ([]sandboxapi.PersistentVolumeClaimTemplate, error) {
	var claims []sandboxapi.PersistentVolumeClaimTemplate
	for _, volume := range volumes {
		if err := checkVolume(volume.Name, template); err != nil {
			return nil, err
		}
		size, err := resource.ParseQuantity(volume.Size)
		if err != nil {
			return nil, fmt.Errorf("the size of volume %q: %w", volume.Name, err)
		}
		claim := sandboxapi.PersistentVolumeClaimTemplate{Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{cmp.Or(corev1.PersistentVolumeAccessMode(volume.AccessMode), corev1.ReadWriteOnce)},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: size}},
		}}
		claim.Name = volume.Name
		if volume.StorageClass != "" {
			claim.Spec.StorageClassName = &volume.StorageClass
		}
		claims = append(claims, claim)
	}
	return claims, nil
}

// checkVolume covers what volumeClaimTemplatesPolicy does not: under any policy that admits a
// volume, agent-sandbox puts it in the place of a pod's volume of the same name.
func checkVolume(name string, template *claimapi.SandboxTemplate) error {
	pod := template.Spec.PodTemplate.Spec
	mounted, holdsRunner := false, false
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, mount := range container.VolumeMounts {
			if mount.Name == name {
				mounted = true
				holdsRunner = holdsRunner || path.Clean(mount.MountPath) == path.Dir(podspec.RunnerPath)
			}
		}
	}
	declared := slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == name })
	replaceable := slices.Contains(strings.Fields(strings.ReplaceAll(template.Annotations[replaceableAnnotation], ",", " ")), name)
	switch {
	case holdsRunner:
		return fmt.Errorf("volume %q holds the runner, and cannot be replaced", name)
	case declared && !replaceable:
		return fmt.Errorf("volume %q is SandboxTemplate %s's own, and is not in its annotation %s", name, template.Name, replaceableAnnotation)
	// If the template takes no volumes, agent-sandbox has the better explanation.
	case !mounted && template.Spec.VolumeClaimTemplatesPolicy != claimapi.VolumeClaimTemplatesPolicyDisallowed:
		return fmt.Errorf("SandboxTemplate %s mounts no volume named %q", template.Name, name)
	}
	return nil
}

func volumeNames(lists ...[]sandboxapi.PersistentVolumeClaimTemplate) []string {
	var names []string
	for _, claim := range slices.Concat(lists...) {
		names = append(names, claim.Name)
	}
	return names
}

// volumeClaimName is the name that agent-sandbox gives to a Sandbox's PersistentVolumeClaim.
func volumeClaimName(volume, sandboxName string) string { return volume + "-" + sandboxName }
