package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	rbacclient "k8s.io/client-go/kubernetes/typed/rbac/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	sandboxclient "sigs.k8s.io/agent-sandbox/clients/k8s/clientset/versioned/typed/api/v1beta1"
	claimclient "sigs.k8s.io/agent-sandbox/clients/k8s/extensions/clientset/versioned/typed/api/v1beta1"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/test/harness"
	"github.com/lullwake/lullwake/test/harness/cluster"
)

const (
	poolName = "chaos"
	// podVariable tells a command the UID of its pod.
	podVariable = "CHAOS_POD"
)

// namespace is the run's own, so all that is in it at the end has leaked, whatever its labels.
type namespace struct {
	name       string
	node       cluster.Node
	core       *coreclient.CoreV1Client
	agents     *sandboxclient.AgentsV1beta1Client
	extensions *claimclient.ExtensionsV1beta1Client
	rbac       *rbacclient.RbacV1Client
	// authority has signed the API server's certificate.
	authority []byte
}

// createNamespace ignores $KUBECONFIG: only the test cluster may have its components killed.
func createNamespace(ctx context.Context) (*namespace, error) {
	config, err := clientcmd.BuildConfigFromFlags("", cluster.Kubeconfig())
	if err != nil {
		return nil, fmt.Errorf("the test cluster is not up; make cluster-up starts it: %w", err)
	}
	config.QPS = -1
	n := &namespace{name: harness.UniqueName()}
	var errs [6]error
	n.node, errs[0] = cluster.FindNode(config.Host)
	n.core, errs[1] = coreclient.NewForConfig(config)
	n.agents, errs[2] = sandboxclient.NewForConfig(config)
	n.extensions, errs[3] = claimclient.NewForConfig(config)
	n.rbac, errs[4] = rbacclient.NewForConfig(config)
	errs[5] = rest.LoadTLSFiles(config)
	n.authority = config.CAData
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	_, err = n.core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: n.name}}, metav1.CreateOptions{})
	return n, err
}

// addPool copies the shipped template and pool. A runner, if one is given, takes the place of the template's.
func (n *namespace) addPool(ctx context.Context, runner string) error {
	const from, shipped = "lullwake-sandboxes", "lullwake-default"
	template, err := n.extensions.SandboxTemplates(from).Get(ctx, shipped, metav1.GetOptions{})
	if err != nil {
		return err
	}
	pool, err := n.extensions.SandboxWarmPools(from).Get(ctx, shipped, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if runner != "" {
		image, err := n.node.LoadRunnerImage(ctx, runner)
		if err != nil {
			return err
		}
		harness.Installer(template).Image = image
	}
	container := harness.SandboxContainer(template)
	container.Env = append(container.Env, corev1.EnvVar{
		Name: podVariable, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.uid"}},
	})
	template.Spec.VolumeClaimTemplates[0].Spec.StorageClassName = new(storageClass)
	// The run's workers are not pods.
	template.Spec.NetworkPolicy.Ingress[0].From = []networkingv1.NetworkPolicyPeer{{IPBlock: &networkingv1.IPBlock{CIDR: allAddresses}}}
	pool.Spec.TemplateRef.Name = poolName
	named := metav1.ObjectMeta{Name: poolName}
	_, err = n.extensions.SandboxTemplates(n.name).Create(ctx, &claimapi.SandboxTemplate{ObjectMeta: named, Spec: template.Spec}, metav1.CreateOptions{})
	if err == nil {
		_, err = n.extensions.SandboxWarmPools(n.name).Create(ctx, &claimapi.SandboxWarmPool{ObjectMeta: named, Spec: pool.Spec}, metav1.CreateOptions{})
	}
	return err
}

// emptyPool removes the sandboxes that nobody has claimed.
func (n *namespace) emptyPool(ctx context.Context) error {
	_, err := n.extensions.SandboxWarmPools(n.name).Patch(ctx, poolName, types.MergePatchType, []byte(`{"spec":{"replicas":0}}`), metav1.PatchOptions{})
	return err
}

// unassigned selects what Lullwake has claimed, and given to no session.
var unassigned = metav1.ListOptions{LabelSelector: harness.InstallationLabel + ",!lullwake.sandbox.users.io/session"}

func (n *namespace) spareClaims(ctx context.Context) (names []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	claims, err := n.extensions.SandboxClaims(n.name).List(ctx, unassigned)
	if err != nil {
		return nil, err
	}
	for _, claim := range claims.Items {
		names = append(names, claim.Name)
	}
	return names, nil
}

func (n *namespace) sparePods(ctx context.Context) (uids []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	pods, err := n.core.Pods(n.name).List(ctx, unassigned)
	if err != nil {
		return nil, err
	}
	for _, pod := range pods.Items {
		if pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
			uids = append(uids, string(pod.UID))
		}
	}
	return uids, nil
}

func (n *namespace) pod(ctx context.Context, uid string) (*corev1.Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	pods, err := n.core.Pods(n.name).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(pods.Items, func(pod corev1.Pod) bool { return string(pod.UID) == uid && pod.DeletionTimestamp == nil })
	if i < 0 {
		return nil, fmt.Errorf("the pod %s is gone already", uid)
	}
	return &pods.Items[i], nil
}

// deletePod spares a later pod of the same name.
func (n *namespace) deletePod(ctx context.Context, name, uid string) error {
	err := n.core.Pods(n.name).Delete(ctx, name, *metav1.NewPreconditionDeleteOptions(uid))
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}

// objects names the claims, Sandboxes, pods and volumes.
func (n *namespace) objects(ctx context.Context) (names []string, err error) {
	all := metav1.ListOptions{}
	claims, claimsErr := n.extensions.SandboxClaims(n.name).List(ctx, all)
	sandboxes, sandboxesErr := n.agents.Sandboxes(n.name).List(ctx, all)
	pods, podsErr := n.core.Pods(n.name).List(ctx, all)
	volumeClaims, volumeClaimsErr := n.core.PersistentVolumeClaims(n.name).List(ctx, all)
	volumes, volumesErr := n.core.PersistentVolumes().List(ctx, all)
	if err := errors.Join(claimsErr, sandboxesErr, podsErr, volumeClaimsErr, volumesErr); err != nil {
		return nil, err
	}
	for _, o := range claims.Items {
		names = append(names, "SandboxClaim "+o.Name)
	}
	for _, o := range sandboxes.Items {
		names = append(names, "Sandbox "+o.Name)
	}
	for _, o := range pods.Items {
		names = append(names, "pod "+o.Name)
	}
	for _, o := range volumeClaims.Items {
		names = append(names, "PersistentVolumeClaim "+o.Name)
	}
	for _, o := range volumes.Items {
		if claim := o.Spec.ClaimRef; claim != nil && claim.Namespace == n.name {
			names = append(names, "PersistentVolume "+o.Name)
		}
	}
	return names, nil
}

// delete also follows a run that was interrupted while the API server was down.
func (n *namespace) delete() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	return retry(ctx, func(ctx context.Context) error {
		return n.core.Namespaces().Delete(ctx, n.name, metav1.DeleteOptions{})
	})
}
