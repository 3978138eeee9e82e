package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	nameLabel = "app.kubernetes.io/name"
	// policyLag is how long a network plug-in may take to apply the policies of a new pod.
	policyLag = 30 * time.Second

	enforcePolicies = "Use a network plug-in that enforces NetworkPolicy, or turn that on in yours. If it does, look for a policy that allows too much:\nkubectl -n %s get networkpolicies"
)

// A member is a ready sandbox that no session has used, so what it says can be believed.
type member struct {
	*corev1.Pod
	container string
}

// A target is a port of one of the installation's own pods, which no sandbox should reach.
type target struct {
	name, address string
	// listens says that something is known to listen there. Only then does a failed connection show a block.
	listens bool
	// grave says that reaching it undoes the tenants' isolation.
	grave bool
}

// A trial is what one sandbox could and could not connect to.
type trial struct {
	open, blocked []target
	// covered says that a NetworkPolicy governs the sandbox's traffic in both directions.
	covered bool
}

// network has a member of each pool try to connect to the services' pods and to another sandbox.
func (k *Cluster) network(ctx context.Context, uses []poolUse) {
	var unchecked []Finding
	for _, use := range uses {
		t, err := k.settledTrial(ctx, use, uses)
		if err == nil {
			k.report.on("network", use.String(), t.judge(use.namespace))
			continue
		}
		fix := "Run doctor again. It needs to list pods and networkpolicies, and to create pods/exec, and the template needs this release's runner."
		if slices.Contains([]error{errEmptyPool, errNoMember, errNoTarget}, err) {
			fix = fmt.Sprintf("Run doctor while the pool has two ready members:\nkubectl -n %s scale sandboxwarmpool/%s --replicas=2", use.namespace, use.name)
		}
		unchecked = append(unchecked, Finding{Check: "network", Subject: use.String(), Status: Fail, Message: "not checked: " + err.Error(), Fix: fix})
	}
	for _, finding := range unchecked {
		// One pool shows whether the cluster enforces policies at all.
		if len(unchecked) < len(uses) {
			finding.Status = Warn
		}
		k.report(finding)
	}
}

var (
	errEmptyPool = errors.New("the pool has no replicas, and so no sandbox to try connections from")
	errNoMember  = errors.New("the pool has no ready member to try connections from")
	errNoTarget  = errors.New("there is no ready service and no second sandbox to try a connection to")
)

// readyMembers returns at least one, the oldest first.
func (k *Cluster) readyMembers(ctx context.Context, use poolUse) (members []member, err error) {
	pool, err := k.claims.SandboxWarmPools(use.namespace).Get(ctx, use.name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	if pool.Spec.Replicas != nil && *pool.Spec.Replicas == 0 {
		return nil, errEmptyPool
	}
	if pool.Status.Selector == "" {
		return nil, errNoMember
	}
	pods, err := k.readyPods(ctx, use.namespace, pool.Status.Selector)
	if len(pods) == 0 {
		return nil, cmp.Or(err, errNoMember)
	}
	for i := range pods {
		members = append(members, member{&pods[i], use.profiles[0].Container})
	}
	return members, nil
}

func (k *Cluster) readyPods(ctx context.Context, namespace, selector string) ([]corev1.Pod, error) {
	list, err := k.core.Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(list.Items, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || pod.Status.PodIP == "" || !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		})
	}), nil
}

// settledTrial tries again while sessions take the members away, or a pod is so new that its policy
// may be on the way.
func (k *Cluster) settledTrial(ctx context.Context, use poolUse, all []poolUse) (t trial, err error) {
	k.settles(ctx, func() bool {
		var members []member
		if members, err = k.readyMembers(ctx, use); err != nil {
			return !errors.Is(err, errNoMember)
		}
		for _, other := range all {
			if len(members) == 1 && other.String() != use.String() {
				more, _ := k.readyMembers(ctx, other) // Its own trial reports its trouble.
				members = append(members, more...)
			}
		}
		t, err = k.trial(ctx, members[0], members[1:])
		return err == nil && (len(t.open) == 0 || time.Since(members[0].CreationTimestamp.Time) > policyLag)
	})
	return t, err
}

// trial uses the first of others, if there is one.
func (k *Cluster) trial(ctx context.Context, from member, others []member) (t trial, err error) {
	ctx, cancel := context.WithTimeout(ctx, k.Timeout+probesPatience)
	defer cancel()
	if t.covered, err = k.covered(ctx, from.Pod); err != nil {
		return t, err
	}
	targets, err := k.serviceTargets(ctx)
	if err != nil {
		return t, err
	}
	var neighbour string
	if len(others) > 0 {
		var stop func()
		if neighbour, stop, err = k.listen(ctx, others[0]); err != nil {
			return t, err
		}
		defer stop()
		targets = append(targets, target{name: "another sandbox", address: neighbour})
	}
	if len(targets) == 0 {
		return t, errNoTarget
	}
	open, err := k.dial(ctx, from, targets...)
	if err != nil {
		return t, err
	}

	// What listens is established afterwards, so that it holds for the time of the attempts.
	listening, err := k.serviceTargets(ctx)
	if err != nil {
		return t, err
	}
	if len(others) > 0 {
		// No policy comes between a pod and itself.
		own, err := k.dial(ctx, others[0], target{address: neighbour})
		if err != nil {
			return t, err
		}
		listening = append(listening, target{address: neighbour, listens: own[neighbour]})
	}
	// A target that was not reached, and may not have been listening, shows nothing.
	for _, to := range targets {
		if open[to.address] {
			t.open = append(t.open, to)
		} else if slices.ContainsFunc(listening, func(l target) bool { return l.address == to.address && l.listens }) {
			t.blocked = append(t.blocked, to)
		}
	}
	if len(t.open)+len(t.blocked) == 0 {
		return t, errNoTarget
	}
	return t, nil
}

func (t trial) judge(namespace string) Finding {
	const managed = "Take networkPolicyManagement: Unmanaged out of the template, or apply a policy of your own for its pods. Without that key, agent-sandbox's log says why it has made none."
	reached := "a sandbox can connect to " + describe(t.open)
	switch {
	case !t.covered && len(t.open) > 0:
		return fail("no NetworkPolicy covers its sandboxes, and "+reached, managed)
	case len(t.open) > 0 && len(t.blocked) == 0:
		return fail("NetworkPolicy does not hold: "+reached, fmt.Sprintf(enforcePolicies, namespace))
	case slices.ContainsFunc(t.open, func(to target) bool { return to.grave }):
		return fail(reached, "Narrow the template's networkPolicy, and apply the overlay's policies again.")
	case len(t.open) > 0:
		return warn(reached, "Unless you mean it to, narrow the template's networkPolicy.")
	case !t.covered:
		return warn("no NetworkPolicy covers its sandboxes, though something keeps them from "+describe(t.blocked), managed)
	}
	return pass("a sandbox cannot connect to %s, where something listens", describe(t.blocked))
}

func describe(targets []target) string {
	var names []string
	for _, to := range targets {
		names = append(names, to.name)
	}
	return strings.Join(slices.Compact(names), ", ")
}

func (k *Cluster) covered(ctx context.Context, pod *corev1.Pod) (bool, error) {
	policies, err := k.networking.NetworkPolicies(pod.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return false, err
	}
	var directions []networkingv1.PolicyType
	for _, policy := range policies.Items {
		if selects(&policy.Spec.PodSelector, pod.Labels) {
			directions = append(directions, policy.Spec.PolicyTypes...)
		}
	}
	return slices.Contains(directions, networkingv1.PolicyTypeIngress) && slices.Contains(directions, networkingv1.PolicyTypeEgress), nil
}

// serviceTargets returns the ports of one ready pod of each service. Those of the broker are
// meant for sandboxes, and the gateway's is open to all, so only a sandbox's own policy guards it.
func (k *Cluster) serviceTargets(ctx context.Context) (targets []target, err error) {
	if k.Namespace == "" {
		return nil, nil
	}
	pods, err := k.readyPods(ctx, k.Namespace, nameLabel+" in (lullwake-ingest, lullwake-worker, lullwake-watcher, lullwake-gateway, nats, temporal)")
	if err != nil {
		return nil, err
	}
	byName := map[string]corev1.Pod{}
	for _, pod := range slices.Backward(pods) {
		byName[pod.Labels[nameLabel]] = pod
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		pod := byName[name]
		container := pod.Spec.Containers[0]
		for _, port := range container.Ports {
			targets = append(targets, target{
				name: name, address: net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(int(port.ContainerPort))),
				listens: isProbed(container, port), grave: name == "nats" || name == "temporal",
			})
		}
	}
	return targets, nil
}

// isProbed reports whether the kubelet connects to a port to call its container ready.
func isProbed(container corev1.Container, port corev1.ContainerPort) bool {
	switch probe := container.ReadinessProbe; {
	case probe == nil:
		return false
	case probe.HTTPGet != nil:
		named := probe.HTTPGet.Port.String()
		return named == port.Name || named == strconv.Itoa(int(port.ContainerPort))
	default:
		return probe.GRPC != nil && probe.GRPC.Port == port.ContainerPort
	}
}
