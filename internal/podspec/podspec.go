// Package podspec finds the runner and its workspace in a sandbox's pod.
package podspec

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// RunnerPath is where a template's init container puts the runner.
const RunnerPath = "/lullwake/lullwake-runner"

const workspace = "/sandbox/workspace/"

// Runner returns the container that holds the runner, or the zero one.
func Runner(pod corev1.PodSpec) corev1.Container {
	for _, container := range pod.Containers {
		if slices.Contains(container.Command, RunnerPath) {
			return container
		}
	}
	return corev1.Container{}
}

// Volatile reports whether the workspace is known to go with the pod. Each of claims names a
// persistent volume, which takes the place of the pod's own of that name.
func Volatile(pod corev1.PodSpec, claims ...string) bool {
	runner := Runner(pod)
	movesRoot := func(arg string) bool { return strings.HasPrefix(strings.TrimLeft(arg, "-"), "root") }
	if runner.Name == "" || slices.ContainsFunc(slices.Concat(runner.Command, runner.Args), movesRoot) {
		return false
	}
	var name, nearest string
	for _, mount := range runner.VolumeMounts {
		if at := path.Clean(mount.MountPath) + "/"; strings.HasPrefix(workspace, at) && len(at) > len(nearest) {
			name, nearest = mount.Name, at
		}
	}
	return name == "" || !slices.Contains(claims, name) && slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool {
		return v.Name == name && (v.EmptyDir != nil || v.Ephemeral != nil)
	})
}
