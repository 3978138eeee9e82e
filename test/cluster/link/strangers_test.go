//go:build cluster

package link

import (
	"crypto/rand"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/internal/direct"
	"github.com/lullwake/lullwake/internal/podspec"
	"github.com/lullwake/lullwake/internal/ring"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

func TestNoSandboxReachesAnothersRunner(t *testing.T) {
	t.Parallel()
	stack := shared.Stack(t)
	r := newRig(t, stack)
	target := r.open("target")
	// This one may connect anywhere, so only the target's own policy is in its way.
	caller := newRig(t, stack, func(template *harness.Template) {
		template.Spec.NetworkPolicyManagement = claimapi.NetworkPolicyManagementUnmanaged
	}).open("caller")
	pin, callers := target.awaitPin(record.Pin{}), caller.awaitPin(record.Pin{})
	awaitPort := func(from session, to record.Pin, want string) {
		from.Await("the port to be "+want, func() bool {
			return from.Run(podspec.RunnerPath+" probe "+to.Address) == to.Address+" "+want+"\n"
		})
	}
	awaitPort(caller, pin, "shut")
	awaitPort(target, callers, "shut")

	r.ns.EditTemplate(r.pool, func(template *harness.Template) {
		template.Spec.NetworkPolicyManagement = claimapi.NetworkPolicyManagementUnmanaged
	})
	awaitPort(caller, pin, "open")
	connect := func() net.Conn {
		conn, err := caller.network().DialContext(t.Context(), "tcp", pin.Address)
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
	greet := func(secret string) error {
		_, err := direct.NewIdentity(secret).Greet(t.Context(), connect(), func(direct.Key) bool { return true })
		return err
	}
	rec := target.record()
	_, _, err := wire.Attach(t.Context(), connect(), wire.Hello{Owner: fmt.Sprintf("%s/%d", target.Address, rec.Incarnation), PodUID: rec.Pod, Fence: rec.Fence + 1})
	require.Error(t, err)
	stranger := rand.Text()
	_, err = direct.NewIdentity(stranger).Pair(connect())
	require.Error(t, err)
	require.ErrorContains(t, greet(stranger), "bad certificate")
	require.ErrorContains(t, greet(callers.Secret), "bad certificate", "not even the key that workers have for the caller's pod")
	require.NoError(t, greet(pin.Secret), "the control")
	target.requireWorks()
	require.Equal(t, rec.Fence, target.record().Fence, "its attachment was not disturbed")
}

// It is not parallel, because another test's pod would take the address.
func TestAReusedAddressGetsNoWorkOfAnotherSession(t *testing.T) {
	// Without its pod's UID a runner would take any session, so that only the pin protects it.
	r := newRig(t, harness.Start(t, goDirect), without("LULLWAKE_POD_UID"))
	s := r.open("former")
	pin, name := s.awaitPin(record.Pin{}), s.record().Change.Sandbox

	// A dozer's pod goes with nobody to see it, so its wake begins at the old address.
	r.Watcher.Kill()
	s.OK(s.Send(&events.SessionOpen{DozeFor: new(events.Duration(time.Hour))}))
	s.OK(s.Send(&events.SessionSuspend{Depth: events.DepthDoze}))
	s.Await("the doze to settle", func() bool {
		pod, err := r.pod(name)
		require.NoError(t, err)
		workflow, err := r.TemporalClient.DescribeWorkflow(t.Context(), ring.WorkflowID(s.Address), "")
		require.NoError(t, err)
		shrunk := podspec.Runner(pod.Spec).Resources.Requests["cpu"]
		return shrunk.MilliValue() < 10 && len(workflow.RawResponse.PendingActivities) == 0 && workflow.RawResponse.PendingWorkflowTask == nil
	})
	_, err := r.ns.Agents.Sandboxes(r.ns.Name).Patch(t.Context(), name, types.MergePatchType, []byte(`{"spec":{"operatingMode":"Suspended"}}`), metav1.PatchOptions{})
	require.NoError(t, err)
	s.Await("its pod to go", func() bool {
		_, err := r.pod(name)
		return apierrors.IsNotFound(err)
	})
	scale := func(replicas int) []string {
		_, err := r.ns.Extensions.SandboxWarmPools(r.ns.Name).Patch(t.Context(), r.pool, types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas), metav1.PatchOptions{})
		require.NoError(t, err)
		return r.ns.AwaitMembers(r.pool, replicas)
	}
	ip := netip.MustParseAddrPort(pin.Address).Addr()
	s.Await("a pod at its address", func() bool {
		scale(0)
		require.NoError(t, r.node.OfferAddress(t.Context(), ip))
		pod, err := r.pod(scale(1)[0])
		return err == nil && podspec.RunnerAddress(pod) == pin.Address
	})

	// Otherwise the node would go on sending to the pod that is gone.
	r.ip(r.node.Network(), "neighbour", "flush", "to", ip.String())

	require.Equal(t, "former\n", s.Run("touch formers; cat name"))
	r.Watcher.Start()
	require.NotEqual(t, pin.Address, s.awaitPin(pin).Address)

	heir := r.open("heir")
	require.Equal(t, pin.Address, heir.awaitPin(pin).Address, "a runner that had heard of the former session would have refused this one")
	require.Equal(t, events.LaunchWarm, heir.record().Change.Launch)
	accepted, err := strconv.Atoi(heir.Run(`awk '/^Tcp: [0-9]/ {printf $7}' /proc/net/snmp`))
	require.NoError(t, err)
	require.Greater(t, accepted, 1, "the control: the former session's worker did connect to this pod")
}
