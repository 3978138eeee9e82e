//go:build cluster

package sessions

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
	"github.com/lullwake/lullwake/test/harness"
)

// This file changes a session's objects as people and the cluster do.

func (p *probe) setMode(mode string) {
	p.t.Helper()
	_, err := p.objects(sandboxes).Patch(p.t.Context(), p.lastState().Sandbox, types.MergePatchType,
		fmt.Appendf(nil, `{"spec":{"operatingMode":%q}}`, mode), metav1.PatchOptions{})
	require.NoError(p.t, err)
}

// deletePart deletes the session's claim, Sandbox, pod or PVC as kubectl would.
func (p *probe) deletePart(kind schema.GroupVersionResource) {
	p.t.Helper()
	name := p.lastState().Sandbox
	switch kind {
	case volumes:
		name = "workspace-" + name
	case claims:
		box, err := p.objects(sandboxes).Get(p.t.Context(), name, metav1.GetOptions{})
		require.NoError(p.t, err)
		name = metav1.GetControllerOf(box).Name
	}
	require.NoError(p.t, p.objects(kind).Delete(p.t.Context(), name, metav1.DeleteOptions{}))
}

func (p *probe) requireWorkspaceLost() {
	p.t.Helper()
	require.Equal(p.t, "workspace_lost", p.AwaitState(events.StateClosed).Reason)
	p.Await("nothing to be left", func() bool {
		name := p.lastState().Sandbox
		return p.sandboxCount() == 0 && !p.exists(sandboxes, name) && !p.exists(pods, name) && !p.exists(volumes, "workspace-"+name)
	})
}

func TestDriftThatEndsTheRunner(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		disturb func(*probe)
		epoch   uint64
	}{
		"evicted": {epoch: 2, disturb: func(p *probe) {
			eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: p.lastState().Sandbox}}
			require.NoError(p.t, p.core().Pods(namespace).EvictV1(p.t.Context(), eviction))
		}},
		"suspended by hand":  {epoch: 2, disturb: func(p *probe) { p.setMode("Suspended") }},
		"container restarts": {epoch: 1, disturb: func(p *probe) { p.Exec("kill 1") }},
	} {
		t.Run(name, func(t *testing.T) {
			p := onShared(t)
			p.Run("echo kept > f")
			running := p.Send(&events.Exec{Command: shell("echo x >> starts; echo up; sleep 600"), Background: true})
			p.AwaitOutput(running, "up")
			c.disturb(p)

			require.Equal(t, events.OutcomeLost, p.Result(running).Outcome)
			p.awaitRecovery()
			require.Equal(t, "kept\nx\n", p.Run("cat f starts"))
			require.Equal(t, c.epoch, p.lastState().Epoch)
		})
	}
}

func TestDriftOutOfMemory(t *testing.T) {
	t.Parallel()
	pool := harness.DefaultNamespace(t).NewPool(0, func(template *harness.Template) {
		small := corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("24Mi")}
		harness.SandboxContainer(template).Resources = corev1.ResourceRequirements{Limits: small}
	})
	p := newProbe(t, harness.Start(t, harness.WithConfig("profiles: {default: {pool: "+pool+"}}")))
	p.Run("echo kept > f; for i in $(seq 15); do head -c 1000000 /dev/zero >> large; sync large; done; echo old >> large")
	// An edit is made in the runner's own memory, so the kernel has nothing else to kill.
	running, queued := p.Send(&events.FileEdit{Path: "large", Old: "old", New: "new"}), p.Exec("cat f")

	require.Equal(t, events.OutcomeLost, p.Result(running).Outcome)
	require.Equal(t, "kept\n", *p.OK(queued).Stdout)
	p.Await("the kubelet to say why", func() bool {
		pod, err := p.core().Pods(namespace).Get(t.Context(), p.lastState().Sandbox, metav1.GetOptions{})
		require.NoError(t, err)
		ended := statusOf(pod, "sandbox").LastTerminationState.Terminated
		return ended != nil && ended.ExitCode == 137
	})
}

func TestDriftSuspendAndResumeByHand(t *testing.T) {
	p := onShared(t)
	p.stateAfter(events.StateIdle, p.resultEvent(p.Exec("echo kept > f")).Sequence)
	p.setMode("Suspended")
	require.Equal(t, "external", p.AwaitState(events.StateSuspended).Reason)
	p.awaitSandboxPhase(sandbox.PhaseSuspended)

	p.setMode("Running")
	require.Equal(t, "external", p.AwaitState(events.StateResuming).Reason)
	require.EqualValues(t, 2, p.AwaitState(events.StateIdle).Epoch)
	require.Equal(t, "kept\n", p.Run("cat f"))
}

func TestDriftThatLosesTheWorkspace(t *testing.T) {
	t.Parallel()
	for _, kind := range []schema.GroupVersionResource{claims, sandboxes, volumes} {
		t.Run(kind.Resource+" at work", func(t *testing.T) {
			p := onShared(t)
			running, queued := p.block(), p.Exec("ls")
			p.deletePart(kind)
			if kind == volumes {
				// Kubernetes keeps a volume for as long as its pod.
				p.deletePart(pods)
			}
			p.requireWorkspaceLost()
			require.Equal(t, events.OutcomeLost, p.Result(running).Outcome)
			p.requireResult(queued, events.OutcomeRejected, events.ReasonSessionClosed)
		})
		t.Run(kind.Resource+" asleep", func(t *testing.T) {
			p := onShared(t)
			p.Run("true")
			p.OK(p.Send(&events.SessionSuspend{}))
			p.deletePart(kind)
			p.requireWorkspaceLost()
		})
	}
}
