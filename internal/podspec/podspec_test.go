package podspec

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
)

func TestVolatile(t *testing.T) {
	mounting := func(pathsAndNames ...string) corev1.PodSpec {
		runner := corev1.Container{Name: "main", Command: []string{RunnerPath, "serve"}}
		for i := 0; i < len(pathsAndNames); i += 2 {
			runner.VolumeMounts = append(runner.VolumeMounts, corev1.VolumeMount{MountPath: pathsAndNames[i], Name: pathsAndNames[i+1]})
		}
		return corev1.PodSpec{Containers: []corev1.Container{{Name: "side"}, runner}, Volumes: []corev1.Volume{
			{Name: "empty", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
			{Name: "generic", VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}}},
			{Name: "kept", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{}}},
		}}
	}
	assert.True(t, Volatile(mounting()))
	assert.True(t, Volatile(mounting("/sandbox/", "empty")))
	assert.True(t, Volatile(mounting("/sandbox", "generic", "/data", "kept")))
	assert.True(t, Volatile(mounting("/sand", "kept", "/sandbox/workspace/data", "kept")))
	assert.True(t, Volatile(mounting("/sandbox/workspace", "empty", "/sandbox", "kept")))

	assert.False(t, Volatile(mounting("/sandbox", "kept", "/tmp", "empty")))
	assert.False(t, Volatile(mounting("/sandbox", "empty"), "empty"))
	assert.False(t, Volatile(corev1.PodSpec{}), "nothing is known")
	elsewhere := mounting("/data", "kept")
	elsewhere.Containers[1].Args = []string{"--root=/data"}
	assert.False(t, Volatile(elsewhere))
	elsewhere.Containers[1].Args = []string{"--root", "$(ROOT)"}
	assert.False(t, Volatile(elsewhere), "nothing is known")
	elsewhere.Containers[1].Args = []string{"--root", "/home", "--workspace=user"}
	assert.True(t, Volatile(elsewhere))
}

func TestKeepsMore(t *testing.T) {
	mounting := func(pathsAndNames ...string) (pod corev1.PodSpec) {
		var mounts []corev1.VolumeMount
		for i := 0; i < len(pathsAndNames); i += 2 {
			mounts = append(mounts, corev1.VolumeMount{MountPath: pathsAndNames[i], Name: pathsAndNames[i+1]})
		}
		return corev1.PodSpec{Containers: []corev1.Container{{VolumeMounts: mounts}}}
	}
	assert.False(t, KeepsMore(mounting("/sandbox/", "own", "/tmp", "own", "/datasets", "shared"), "own"))

	assert.True(t, KeepsMore(mounting("/sandbox", "own", "/data", "second"), "own", "second"))
	assert.True(t, KeepsMore(mounting("/sandbox", "own", "/home", "own"), "own"))
	assert.True(t, KeepsMore(mounting("/sandbox", "own", "/sandbox/workspace/datasets", "shared"), "own"))
	assert.True(t, KeepsMore(mounting("/sandbox", "shared")))

	home := mounting("/home", "own", "/tmp", "own")
	home.Containers[0].Command = []string{RunnerPath, "serve", "--root=/home", "--workspace=user"}
	assert.False(t, KeepsMore(home, "own"))
	home.Containers = append(home.Containers, mounting("/home", "own").Containers...)
	home.Containers[1].Command = []string{"lullwake-runner", "stay"}
	assert.False(t, KeepsMore(home, "own"), "the installer has done its work")
	home.Containers[0].VolumeMounts[1] = corev1.VolumeMount{MountPath: "/workspace", Name: "own", SubPath: "user/.workspace"}
	assert.False(t, KeepsMore(home, "own"), "a snapshot has that folder")
	home.Containers[0].VolumeMounts[1] = corev1.VolumeMount{MountPath: "/home/user/data", Name: "shared"}
	assert.True(t, KeepsMore(home, "own"))

	shared := mounting("/sandbox", "own")
	shared.InitContainers = mounting("/sandbox", "own").Containers
	assert.False(t, KeepsMore(shared, "own"), "an init container has ended")
	shared.InitContainers[0].RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	assert.True(t, KeepsMore(shared, "own"), "a sidecar could write after the snapshot")
	shared.InitContainers[0].VolumeMounts[0].ReadOnly = true
	assert.False(t, KeepsMore(shared, "own"))
}
