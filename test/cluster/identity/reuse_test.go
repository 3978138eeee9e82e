//go:build cluster

package identity

import (
	"context"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	sandboxapi "sigs.k8s.io/agent-sandbox/api/v1beta1"

	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// It is not parallel, because another test's pod would take the address.
func TestIdentityDoesNotPassWithAnAddress(t *testing.T) {
	r := newRig(t, "--heartbeat-timeout=4s")
	broker := r.addBroker()
	sleeper := r.open(t, "attested")
	sleeper.requireWorks()
	slept := sleeper.requireBound()
	sleeper.OK(sleeper.Send(&events.SessionSuspend{}))
	sleeper.AwaitState(events.StateSuspended)

	r.addPool("warm", "identity", 0)
	member := r.podAt(slept.IP, func() string {
		r.scalePool("warm", 1)
		return r.ns.AwaitMembers("warm", 1)[0]
	}, func() {
		r.scalePool("warm", 0)
		r.ns.AwaitMembers("warm", 0)
	})
	c := r.callerIn(t, member)
	c.awaitPolicy()
	c.requireAnswers(unknown)

	heir := r.open(t, "warm")
	heir.requireWorks()
	sleeper.requireWorks()
	inherited := heir.requireBound()
	require.Equal(t, slept.IP, inherited.IP)
	require.NotEqual(t, slept.ID, sleeper.requireBound().ID)
	r.ns.AwaitMembers("warm", 1)

	// With no worker to revoke, a pod comes that differs from the attested one only in its UID.
	r.Worker.Kill()
	stop := func() { r.setMode(member.Name, sandboxapi.SandboxOperatingModeSuspended) }
	stop()
	c = r.callerIn(t, r.podAt(inherited.IP, func() string {
		r.setMode(member.Name, sandboxapi.SandboxOperatingModeRunning)
		return member.Name
	}, stop))
	c.awaitPolicy()
	c.requireAnswers(unknown)

	// It is the same if no broker saw the old pod go either, so that its epoch is still live.
	broker.Kill()
	heir.restore(inherited)
	broker.Start()
	c.requireAnswers(unknown)

	r.Worker.Start()
	heir.AwaitState(events.StateResuming)
	heir.requireWorks()
	require.NotEqual(t, inherited.ID, heir.requireBound().ID)
}

// podAt has start make a pod that gets a free address. If the cluster has other users, it may
// take several tries, with stop between them.
func (r *rig) podAt(ip netip.Addr, start func() (name string), stop func()) *corev1.Pod {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), 2*harness.Patience)
	defer cancel()
	for {
		require.NoError(r.t, r.node.OfferAddress(ctx, ip))
		if pod := r.awaitPod(r.t, start()); pod.Status.PodIP == ip.String() {
			return pod
		}
		require.NoError(r.t, ctx.Err(), "no pod got the address %s", ip)
		stop()
	}
}

func (r *rig) scalePool(name string, replicas int) {
	patch := fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas)
	_, err := r.ns.Extensions.SandboxWarmPools(r.ns.Name).Patch(r.t.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})
	require.NoError(r.t, err)
}

// setMode suspends or resumes a Sandbox as an operator could, and waits for its pod to go or come.
func (r *rig) setMode(name string, mode sandboxapi.SandboxOperatingMode) {
	patch := fmt.Appendf(nil, `{"spec":{"operatingMode":%q}}`, mode)
	_, err := r.ns.Agents.Sandboxes(r.ns.Name).Patch(r.t.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})
	require.NoError(r.t, err)
	await(r.t, "the sandbox to be "+string(mode), func() bool {
		_, err := r.ns.Core.Pods(r.ns.Name).Get(r.t.Context(), name, metav1.GetOptions{})
		return apierrors.IsNotFound(err) == (mode == sandboxapi.SandboxOperatingModeSuspended)
	})
}

// restore puts a live epoch back in the store, with its binding.
func (s *session) restore(live *store.Identity) {
	s.t.Helper()
	require.True(s.t, live.Live(time.Now()))
	s.saveEpoch(*live)
	binding, err := s.rig.store.Binding(s.t.Context(), live.IP)
	require.NoError(s.t, err)
	binding.Address, binding.Epoch = s.Address, live.ID
	require.NoError(s.t, s.rig.store.SaveBinding(s.t.Context(), live.IP, binding))
}

func (s *session) saveEpoch(next store.Identity) {
	s.t.Helper()
	epoch := s.epoch()
	epoch.Replace(next)
	require.NoError(s.t, s.rig.store.SaveIdentity(s.t.Context(), s.Address, epoch))
}
