package doctor

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	sandboxapi "sigs.k8s.io/agent-sandbox/api/v1beta1"

	"github.com/lullwake/lullwake/internal/podspec"
)

const (
	passwdAnnotation = "lullwake.dev/passwd"
	// More memory than this was not meant for an installer.
	installersMemory = 128 << 20
)

// layout finds what a patch on the default template may have done by mistake.
func layout(template sandboxapi.PodTemplate) Finding {
	pod, runner := template.Spec, podspec.Runner(template.Spec)
	if i := slices.IndexFunc(pod.Containers, podspec.Stays); i >= 0 {
		switch installer := pod.Containers[i]; {
		case podspec.Runner(corev1.PodSpec{Containers: pod.Containers[:i]}).Name != "":
			return fail(fmt.Sprintf("the container %s starts before %s has brought the runner", runner.Name, installer.Name), "Put "+installer.Name+" first.")
		case len(installer.VolumeMounts) > 1 || installer.Resources.Limits.Memory().Value() > installersMemory || installer.Resources.Limits.Cpu().Value() > 1:
			return warn(fmt.Sprintf("the container %s has mounts or limits that seem meant for %s", installer.Name, runner.Name),
				"In a patch on the default template, the sandbox is containers/1.")
		}
	}
	if uid := userOf(pod, runner); uid != nil && mountsAnnotatedUsers(pod, runner) &&
		!strings.Contains(template.ObjectMeta.Annotations[passwdAnnotation], fmt.Sprintf(":x:%d:", *uid)) {
		return warn(fmt.Sprintf("its /etc/passwd has no name for the user %d, which many programs need", *uid),
			"Add one to the pod's annotation "+passwdAnnotation+", or remove the mounts of /etc/passwd and /etc/group.")
	}
	return pass("it suits its profiles")
}

func userOf(pod corev1.PodSpec, container corev1.Container) *int64 {
	switch {
	case container.SecurityContext != nil && container.SecurityContext.RunAsUser != nil:
		return container.SecurityContext.RunAsUser
	case pod.SecurityContext != nil:
		return pod.SecurityContext.RunAsUser
	}
	return nil
}

func mountsAnnotatedUsers(pod corev1.PodSpec, container corev1.Container) bool {
	return slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool {
		return mount.MountPath == "/etc/passwd" &&
			slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name && v.DownwardAPI != nil })
	})
}
