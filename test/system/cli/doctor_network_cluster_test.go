//go:build cluster

package cli_test

import (
	"fmt"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/test/harness"
	"github.com/lullwake/lullwake/test/harness/cluster"
)

func withoutPolicy(template *harness.Template) {
	template.Spec.NetworkPolicyManagement = claimapi.NetworkPolicyManagementUnmanaged
}

func TestDoctorFindsAMissingNetworkPolicy(t *testing.T) {
	s := newSite(t)
	s.addPool("pair", 2)
	s.addPool("empty", 0)
	s.AwaitMembers("pair", 2)
	p := s.using("default: {pool: [pair, empty]}")
	p.finds(`ok kubernetes network \S+/pair: a sandbox cannot connect to another sandbox`, `warn kubernetes network \S+/empty: not checked.*\|.* scale`)

	s.EditTemplate("pair", withoutPolicy)
	s.kubectl("", "delete", "networkpolicies", "--all")
	p.finds(`fail kubernetes network \S+/pair: no NetworkPolicy covers its sandboxes, and a sandbox can connect to another sandbox \| Take`)
	s.using("default: {pool: empty}").finds(`fail kubernetes network \S+/empty: not checked`)
}

// The plug-in serves every test, so it stays on. Two pods get a link that it does not see instead.
func TestDoctorFindsANetworkPolicyThatIsNotEnforced(t *testing.T) {
	s := newSite(t)
	node, err := cluster.FindNode(harness.Cluster(t).Host)
	if err != nil {
		t.Skipf("this needs the cluster that make cluster-up starts: %v", err)
	}
	s.addPool("pair", 2)
	var networks []cluster.Network
	var addresses []string
	for _, name := range s.AwaitMembers("pair", 2) {
		pod, err := s.Core.Pods(s.Namespace.Name).Get(t.Context(), name, metav1.GetOptions{})
		require.NoError(t, err)
		network, err := node.PodNetwork(string(pod.UID))
		require.NoError(t, err)
		networks, addresses = append(networks, network), append(addresses, pod.Status.PodIP)
	}
	p := s.using("default: {pool: pair}")
	p.finds(`ok kubernetes network `)

	program := harness.DebianProgram(t, "ip", "iproute2")
	ip := func(in cluster.Network, args ...string) {
		require.NoError(t, in.Inside(func() error {
			if output, err := exec.Command(program, args...).CombinedOutput(); err != nil {
				return fmt.Errorf("ip %s: %w: %s", args, err, output)
			}
			return nil
		}))
	}
	ip(networks[0], "link", "add", "direct", "type", "veth", "peer", "name", "direct", "netns", string(networks[1]))
	for i, network := range networks {
		ip(network, "link", "set", "direct", "up")
		ip(network, "route", "add", addresses[1-i], "dev", "direct")
	}
	p.finds(`fail kubernetes network \S+/pair: NetworkPolicy does not hold: a sandbox can connect to another sandbox \| Use a network plug-in`)
}

func TestDoctorDoesNotTakeAClosedPortForAPolicy(t *testing.T) {
	s := newSite(t)
	s.addPool("single", 1, withoutPolicy)
	pods := s.Core.Pods(s.Namespace.Name)
	member, err := pods.Get(t.Context(), s.AwaitMembers("single", 1)[0], metav1.GetOptions{})
	require.NoError(t, err)
	sandbox := harness.ContainerOf(&member.Spec, "sandbox")
	_, err = pods.Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "deaf", Labels: map[string]string{"app.kubernetes.io/name": "nats"}},
		Spec: corev1.PodSpec{SecurityContext: member.Spec.SecurityContext, TerminationGracePeriodSeconds: new(int64(0)), Containers: []corev1.Container{{
			Name: "nats", Image: sandbox.Image, SecurityContext: sandbox.SecurityContext, Ports: []corev1.ContainerPort{{ContainerPort: 4222}},
		}}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	s.kubectl("", "wait", "pod/deaf", "--for=condition=Ready", fmt.Sprint("--timeout=", harness.Patience))

	s.using("default: {pool: single}").with("--namespace", s.Namespace.Name).finds(`fail kubernetes network \S+/single: not checked: there is no ready service`)
}
