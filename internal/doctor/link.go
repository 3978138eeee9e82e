package doctor

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/lullwake/lullwake/internal/direct"
	"github.com/lullwake/lullwake/internal/podspec"
)

const slowWay = "its runners are reached through pods/exec, which is slower: "

// runnerLink says which way the deployed workers take to a pool's runners. No program can be run in
// a worker's pod to try it, so this goes by the settings and the policies.
func (k *Cluster) runnerLink(ctx context.Context, use poolUse, template corev1.PodSpec) Finding {
	if !k.deployed["worker"].goesDirect() {
		return pass("pods/exec, as the workers' --runner-link is not direct")
	}
	port := podspec.RunnerPort(template)
	if port == 0 {
		return warn(slowWay+"the template does not set "+direct.PortVariable, "Copy that variable and its networkPolicy rule from the default template.")
	}
	members, err := k.readyMembers(ctx, use)
	workers, workersErr := k.readyPods(ctx, k.Namespace, nameLabel+"=lullwake-worker")
	if err = errors.Join(err, workersErr); err != nil || len(workers) == 0 {
		return warn(fmt.Sprintf("direct if NetworkPolicy allows port %d, which was not checked", port), "Run doctor while a worker and a member of the pool are ready.")
	}
	worker, workerErr := k.party(ctx, &workers[0])
	runner, runnerErr := k.party(ctx, members[0].Pod)
	switch err := errors.Join(workerErr, runnerErr); {
	case err != nil:
		return unread(err)
	case !worker.allows(networkingv1.PolicyTypeEgress, runner, int32(port)):
		return warn(fmt.Sprintf("%sno NetworkPolicy lets the workers out to port %d", slowWay, port), "Apply the overlay again, or add a policy for that port.")
	case !runner.allows(networkingv1.PolicyTypeIngress, worker, int32(port)):
		return warn(fmt.Sprintf("%sno NetworkPolicy lets the workers in to port %d", slowWay, port),
			"Copy the default template's ingress rule, with the namespace "+k.Namespace+".")
	}
	return pass("direct, to port %d", port)
}

func (d deployed) goesDirect() bool {
	way := d.env["LULLWAKE_RUNNER_LINK"]
	if _, flag, given := strings.Cut(strings.Join(d.pod.Containers[0].Args, "="), "--runner-link="); given {
		way, _, _ = strings.Cut(flag, "=")
	}
	return way == "direct"
}

// A party is one end of a connection, with the labels and the policies of its namespace.
type party struct {
	pod       *corev1.Pod
	namespace map[string]string
	policies  []networkingv1.NetworkPolicy
}

func (k *Cluster) party(ctx context.Context, pod *corev1.Pod) (party, error) {
	namespace, err := k.core.Namespaces().Get(ctx, pod.Namespace, metav1.GetOptions{})
	if err != nil {
		return party{}, err
	}
	policies, err := k.networking.NetworkPolicies(pod.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return party{}, err
	}
	return party{pod, namespace.Labels, policies.Items}, nil
}

// allows reports whether p's policies let a TCP connection to a port through, from or to other.
func (p party) allows(direction networkingv1.PolicyType, other party, port int32) bool {
	governed := false
	for _, policy := range p.policies {
		if !selects(&policy.Spec.PodSelector, p.pod.Labels) || !slices.Contains(policy.Spec.PolicyTypes, direction) {
			continue
		}
		governed = true
		rules := policy.Spec.Egress
		if direction == networkingv1.PolicyTypeIngress {
			rules = nil
			for _, rule := range policy.Spec.Ingress {
				rules = append(rules, networkingv1.NetworkPolicyEgressRule{Ports: rule.Ports, To: rule.From})
			}
		}
		for _, rule := range rules {
			hasPeer := slices.ContainsFunc(rule.To, func(peer networkingv1.NetworkPolicyPeer) bool { return other.is(peer, policy.Namespace) })
			hasPort := slices.ContainsFunc(rule.Ports, func(ports networkingv1.NetworkPolicyPort) bool { return includes(ports, port) })
			if (hasPeer || len(rule.To) == 0) && (hasPort || len(rule.Ports) == 0) {
				return true
			}
		}
	}
	return !governed
}

// is reports whether p is a peer that a policy in a namespace names.
func (p party) is(peer networkingv1.NetworkPolicyPeer, namespace string) bool {
	holds := func(cidr string) bool {
		block, _ := netip.ParsePrefix(cidr) // One that is not valid contains nothing.
		address, _ := netip.ParseAddr(p.pod.Status.PodIP)
		return block.Contains(address)
	}
	switch {
	case peer.IPBlock != nil:
		return holds(peer.IPBlock.CIDR) && !slices.ContainsFunc(peer.IPBlock.Except, holds)
	case peer.PodSelector != nil && !selects(peer.PodSelector, p.pod.Labels):
		return false
	case peer.NamespaceSelector == nil:
		return p.pod.Namespace == namespace
	}
	return selects(peer.NamespaceSelector, p.namespace)
}

func includes(ports networkingv1.NetworkPolicyPort, port int32) bool {
	switch {
	case ports.Protocol != nil && *ports.Protocol != corev1.ProtocolTCP:
		return false
	case ports.Port == nil:
		return true
	case ports.EndPort != nil:
		return ports.Port.IntVal <= port && port <= *ports.EndPort
	}
	return ports.Port.IntVal == port
}

func selects(selector *metav1.LabelSelector, set map[string]string) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(labels.Set(set))
}
