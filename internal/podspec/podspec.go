// Package podspec finds the runner and its workspace in a sandbox's pod.
package podspec

import (
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// RunnerPath is where a template's installer puts the runner.
const RunnerPath = "/lullwake/lullwake-runner"

// folders returns the runner's root, and its workspace with a slash at the end.
func folders(runner corev1.Container) (root, workspace string) {
	argv := slices.Concat(runner.Command, runner.Args)
	flag := func(name, value string) string {
		for i, arg := range argv {
			switch given, attached, has := strings.Cut(arg, "="); {
			case given != "-"+name && given != "--"+name:
			case has:
				value = attached
			case i+1 < len(argv):
				value = argv[i+1]
			}
		}
		return value
	}
	root = path.Clean(flag("root", "/sandbox"))
	return root, path.Join(root, flag("workspace", "workspace")) + "/"
}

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
	root, workspace := folders(runner)
	// A root that is relative, or comes from a variable, could be anywhere.
	if runner.Name == "" || !path.IsAbs(root) || strings.Contains(workspace, "$(") {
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

// KeepsMore reports whether the persistent volumes of a pod, which claims name, may be anything but
// one for the runner's root, which no other container goes on writing to. The runner empties /tmp, so
// that may be on it too, and so may a folder of the workspace.
func KeepsMore(pod corev1.PodSpec, claims ...string) bool {
	root, workspace := folders(Runner(pod))
	holdsRoot := false
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, mount := range container.VolumeMounts {
			switch at, own := path.Clean(mount.MountPath), slices.Contains(claims, mount.Name); {
			case own && at == root:
				holdsRoot = true
			case strings.HasPrefix(at+"/", workspace):
				return true
			case own && at != "/tmp" && !strings.HasPrefix(path.Join(root, mount.SubPath), workspace):
				return true
			}
		}
	}
	lasting := slices.DeleteFunc(slices.Clone(pod.InitContainers), func(c corev1.Container) bool { return c.RestartPolicy == nil })
	writers := slices.DeleteFunc(append(lasting, pod.Containers...), func(c corev1.Container) bool {
		return Stays(c) || !slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return !m.ReadOnly && slices.Contains(claims, m.Name) })
	})
	return !holdsRoot || len(claims) > 1 || len(writers) > 1
}

// NewerImages returns the images that would give pod the runner that template has, by their JSON
// pointers in pod. It covers the containers that do nothing but install the runner or be its
// identity sidecar, and never the one in which work runs.
func NewerImages(pod, template corev1.PodSpec) map[string]string {
	current := map[job]corev1.Container{}
	for _, container := range slices.Concat(template.InitContainers, template.Containers) {
		job, ok := jobOf(container)
		if ok {
			current[job] = container
		}
		if job.subcommand == stay {
			// An image that can stay also takes all that an init container is given.
			job.subcommand, container.Args = install, []string{"--users"}
			current[job] = container
		}
	}
	images := map[string]string{}
	for list, containers := range map[string][]corev1.Container{"initContainers": pod.InitContainers, "containers": pod.Containers} {
		for i, container := range containers {
			if job, ok := jobOf(container); ok && current[job].Image != "" && current[job].Image != container.Image && takesFlags(current[job], container) {
				images[fmt.Sprintf("/%s/%d/image", list, i)] = current[job].Image
			}
		}
	}
	return images
}

// takesFlags reports whether one container is given every flag that another is. If not, its image
// may be an earlier release's, which would fail at a flag that it does not know.
func takesFlags(one, other corev1.Container) bool {
	flags := func(c corev1.Container) (names []string) {
		for _, arg := range slices.Concat(c.Command, c.Args) {
			if name, _, _ := strings.Cut(arg, "="); strings.HasPrefix(name, "-") {
				names = append(names, strings.TrimLeft(name, "-"))
			}
		}
		return names
	}
	return !slices.ContainsFunc(flags(other), func(name string) bool { return !slices.Contains(flags(one), name) })
}

// The subcommands of the containers that run the runner's own image. An installer is an init
// container that installs, or an ordinary one that stays and installs in its postStart hook.
const install, stay, sidecar = "install", "stay", "sidecar"

// Stays reports whether a container is an installer that lasts as long as its pod.
func Stays(container corev1.Container) bool {
	job, _ := jobOf(container)
	return job.subcommand == stay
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
	if len(argv) < 2 || path.Base(argv[0]) != program || !slices.Contains([]string{install, stay, sidecar}, argv[1]) {
		return job{}, false
	}
	return job{subcommand: argv[1], folder: path.Dir(argv[0])}, true
}
