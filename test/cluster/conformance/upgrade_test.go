//go:build cluster

package conformance

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lullwake/lullwake/internal/testkit/providertest"
	"github.com/lullwake/lullwake/pkg/sandbox"
	"github.com/lullwake/lullwake/test/harness"
)

func TestResumeTakesOnlyTheRunnerFromTheTemplate(t *testing.T) {
	t.Parallel()
	for name, layout := range map[string]func(*harness.Template){"as shipped": func(*harness.Template) {}, "born with an init container": harness.WithInitContainer} {
		t.Run(name, func(t *testing.T) { resumeTakesOnlyTheRunner(t, layout) })
	}
}

func resumeTakesOnlyTheRunner(t *testing.T, layout func(*harness.Template)) {
	t.Parallel()
	const missing = "localhost/lullwake-runner:missing"
	c, ns := newCluster(t), harness.DefaultNamespace(t)
	c.config.REST.Impersonate = newUser(t, workerRole, watcherRole)
	h, provider := providertest.NewHarness(t, c.target()), c.provider()
	var shipped corev1.PodSpec
	h.Pool = ns.NewPool(0, func(template *harness.Template) {
		harness.Installer(template).ImagePullPolicy = corev1.PullNever
		template.Spec.PodTemplate.Spec.DeepCopyInto(&shipped)
	}, layout)
	first := h.Start(h.Ref("upgraded"))
	h.Shell(first, "echo kept > file")

	canUpgrade := func() bool {
		can, err := provider.CanUpgrade(t.Context(), first.Ref)
		require.NoError(t, err)
		return can
	}
	pod := func() corev1.PodSpec {
		box, err := ns.Agents.Sandboxes(ns.Name).Get(t.Context(), first.Name, metav1.GetOptions{})
		require.NoError(t, err)
		return box.Spec.PodTemplate.Spec
	}
	var fence uint64
	sleepAndWake := func() sandbox.Status {
		fence += 2
		status, err := provider.Suspend(t.Context(), first.Ref, fence)
		require.NoError(t, err)
		h.Await(status, sandbox.PhaseSuspended)
		status, err = provider.Resume(t.Context(), first.Ref, fence+1)
		require.NoError(t, err)
		require.False(t, canUpgrade())
		return status
	}
	born, want := pod(), pod()
	require.False(t, canUpgrade())

	harness.ContainerOf(&want, "install-runner").Image, want.ImagePullSecrets = missing, []corev1.LocalObjectReference{{Name: "registry"}}
	ns.EditTemplate(h.Pool, func(template *harness.Template) {
		template.Spec.PodTemplate.Spec = shipped
		template.Spec.PodTemplate.Spec.ImagePullSecrets = want.ImagePullSecrets
		harness.Installer(template).Image, harness.SandboxContainer(template).Image = missing, "localhost/theirs:2"
	})
	require.True(t, canUpgrade())
	require.Equal(t, born, pod(), "asking changes nothing")
	sleepAndWake()
	require.Equal(t, want, pod())
	require.Equal(t, sandbox.PhasePending, h.AwaitFunc(first.Ref, saying(missing)).Phase)

	// With its template gone it keeps what it has, until its pool names another.
	c.remove(templates, h.Pool)
	sleepAndWake()
	require.Equal(t, want, pod())
	require.NoError(t, c.patch(pools, h.Pool, types.MergePatchType, `{"spec":{"sandboxTemplateRef":{"name":"`+defaultPool+`"}}}`))
	require.True(t, canUpgrade())
	last := h.Await(sleepAndWake(), sandbox.PhaseReady)
	require.Equal(t, "kept\n", h.Shell(last, "cat file"))
	require.Equal(t, born.Containers, pod().Containers)
}
