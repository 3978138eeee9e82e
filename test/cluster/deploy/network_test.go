//go:build cluster

package deploy

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/internal/podspec"
	"github.com/lullwake/lullwake/test/harness"
	"github.com/lullwake/lullwake/test/harness/cluster"
)

func connects(ctx context.Context, from cluster.Network, address string) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	conn, err := from.DialContext(ctx, "tcp", address)
	return err == nil && conn.Close() == nil
}

func (s site) networkPolicies(t *testing.T) {
	tenant := harness.DefaultNamespace(t)
	tenant.Name = tenantNamespace
	member := func(ns *harness.Namespace, pool string, size int) *corev1.Pod {
		pod, err := ns.Core.Pods(ns.Name).Get(t.Context(), ns.AwaitMembers(pool, size)[0], metav1.GetOptions{})
		require.NoError(t, err)
		return pod
	}
	attested := member(tenant, "lullwake-identity", 1)
	servers := map[string]string{
		"runner":   podspec.RunnerAddress(attested),
		"nats":     s.Pods.Address(t, "nats", 4222),
		"temporal": s.Pods.Address(t, "temporal", 7233),
		"garage":   s.Pods.Address(t, "garage", 3900),
		"gateway":  s.Pods.Address(t, "lullwake-gateway", 8422),
		"proxy":    s.Pods.Address(t, "lullwake-broker", 8424),
		"metrics":  net.JoinHostPort(s.Pods.Serving(t, "lullwake-ingest")[0].Status.PodIP, "8425"),
		"outside":  s.standIn,
	}
	for name, address := range servers {
		require.True(t, connects(t.Context(), s.Pods.Node.Network(), address), "no policy holds the node back from %s", name)
	}
	// check waits, because a policy takes hold a moment after a change.
	check := func(who, uid string, want ...string) {
		from, err := s.Pods.Node.PodNetwork(uid)
		require.NoError(t, err)
		assert.EventuallyWithT(t, func(c *assert.CollectT) {
			var reached []string
			for name, address := range servers {
				if connects(t.Context(), from, address) {
					reached = append(reached, name)
				}
			}
			assert.ElementsMatch(c, want, reached)
		}, harness.Patience, 100*time.Millisecond, who)
	}
	service := func(name string) string { return string(s.Pods.Serving(t, "lullwake-"+name)[0].UID) }
	check("the worker", service("worker"), "nats", "temporal", "runner", "garage")
	check("the watcher", service("watcher"), "temporal")
	check("the gateway", service("gateway"), "nats", "gateway")

	check("a sandbox", string(member(tenant, "lullwake-default", 2).UID))
	check("a sandbox with identity, whose runner it is", string(attested.UID), "proxy", "runner")

	other := harness.NewNamespace(t)
	stranger := string(member(other, other.NewPool(1, func(template *harness.Template) {
		template.Spec.NetworkPolicyManagement = claimapi.NetworkPolicyManagementUnmanaged
	}), 1).UID)
	check("a pod with no policy of its own", stranger, "gateway", "outside")
	s.Pods.Kubectl(t, "label", "namespace", other.Name, "lullwake.dev/calls-nats=true")
	check("a producer", stranger, "gateway", "outside", "nats")
}
