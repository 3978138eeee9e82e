package podspec

import (
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// NewerImages returns the images that would give pod the runner that template has, by their JSON
// pointers in pod. It covers the containers that do nothing but install the runner or be its
// identity sidecar, and never the one in which work runs.
func NewerImages(pod, template corev1.PodSpec) map[string]string {
	current := map[job]string{}
	for _, container := range slices.Concat(template.InitContainers, template.Containers) {
		if job, ok := jobOf(container); ok {
			current[job] = container.Image
		}
	}
	images := map[string]string{}
	for list, containers := range map[string][]corev1.Container{"initContainers": pod.InitContainers, "containers": pod.Containers} {
		for i, container := range containers {
			if job, ok := jobOf(container); ok && current[job] != "" && current[job] != container.Image {
				images[fmt.Sprintf("/%s/%d/image", list, i)] = current[job]
			}
		}
	}
	return images
}

// job is what a container has the runner's program do.
type job struct {
	subcommand string
	// folder is where the container looks for the program. Another image may have it elsewhere.
	folder string
}

func jobOf(container corev1.Container) (job, bool) {
	program, argv := path.Base(RunnerPath), slices.Concat(container.Command, container.Args)
	if name := path.Base(container.Image); len(container.Command) == 0 && strings.HasPrefix(name, program) {
		argv = slices.Insert(argv, 0, program) // the entry point of the runner's image
	}
	if len(argv) < 2 || path.Base(argv[0]) != program || argv[1] != "install" && argv[1] != "sidecar" {
		return job{}, false
	}
	return job{subcommand: argv[1], folder: path.Dir(argv[0])}, true
}
