package harness

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	clientretry "k8s.io/client-go/util/retry"
	sandboxapi "sigs.k8s.io/agent-sandbox/api/v1beta1"
	sandboxclient "sigs.k8s.io/agent-sandbox/clients/k8s/clientset/versioned/typed/api/v1beta1"
	claimclient "sigs.k8s.io/agent-sandbox/clients/k8s/extensions/clientset/versioned/typed/api/v1beta1"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/internal/catalog"
)

// defaultTemplate is what the cluster under test has in the default namespace.
const defaultTemplate = "lullwake-default"

// Template is what an edit of a template is handed.
type Template = claimapi.SandboxTemplate

// Namespace makes templates and pools in the cluster under test. They go when the test ends.
//
//	ns := harness.DefaultNamespace(t)
//	pool := ns.NewPool(1, harness.Ephemeral)
//	members := ns.AwaitMembers(pool, 1)
type Namespace struct {
	Name       string
	Core       *coreclient.CoreV1Client
	Agents     *sandboxclient.AgentsV1beta1Client
	Extensions *claimclient.ExtensionsV1beta1Client

	t testing.TB
}

// DefaultNamespace returns the namespace that all tests share.
func DefaultNamespace(t testing.TB) *Namespace {
	t.Helper()
	cluster := Cluster(t)
	return &Namespace{
		Name: catalog.DefaultNamespace, t: t,
		Core:       coreclient.NewForConfigOrDie(cluster),
		Agents:     sandboxclient.NewForConfigOrDie(cluster),
		Extensions: claimclient.NewForConfigOrDie(cluster),
	}
}

// NewNamespace makes an empty namespace, for what would disturb other tests, such as a ResourceQuota.
func NewNamespace(t testing.TB) *Namespace {
	t.Helper()
	n := DefaultNamespace(t)
	n.Name = UniqueName()
	_, err := n.Core.Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: n.Name, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}, metav1.CreateOptions{})
	require.NoError(t, err)
	n.DeleteLater(n.Core.Namespaces().Delete, n.Name)
	n.await("the service account that pods need", func() bool {
		_, err := n.Core.ServiceAccounts(n.Name).Get(t.Context(), "default", metav1.GetOptions{})
		return err == nil
	})
	return n
}

// UniqueName returns a name for a Kubernetes object, a tenant or a profile.
func UniqueName() string { return "test-" + strings.ToLower(rand.Text()[:10]) }

// NewPool makes an edited copy of the default template and a pool of it, and returns the name of both.
func (n *Namespace) NewPool(replicas int32, edits ...func(*Template)) string {
	n.t.Helper()
	name := UniqueName()
	n.AddTemplate(name, edits...)
	n.AddPool(name, name, replicas, claimapi.RecreateSandboxWarmPoolUpdateStrategyType)
	return name
}

// AddTemplate makes an edited copy of the default template.
func (n *Namespace) AddTemplate(name string, edits ...func(*Template)) {
	n.t.Helper()
	original, err := n.Extensions.SandboxTemplates(catalog.DefaultNamespace).Get(n.t.Context(), defaultTemplate, metav1.GetOptions{})
	require.NoError(n.t, err)
	template := &Template{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: original.Spec}
	for _, edit := range edits {
		edit(template)
	}
	templates := n.Extensions.SandboxTemplates(n.Name)
	_, err = templates.Create(n.t.Context(), template, metav1.CreateOptions{})
	require.NoError(n.t, err)
	n.DeleteLater(templates.Delete, name)
}

// EditTemplate changes a template that exists.
func (n *Namespace) EditTemplate(name string, edit func(*Template)) {
	n.t.Helper()
	templates := n.Extensions.SandboxTemplates(n.Name)
	require.NoError(n.t, clientretry.RetryOnConflict(clientretry.DefaultBackoff, func() error {
		template, err := templates.Get(n.t.Context(), name, metav1.GetOptions{})
		if err == nil {
			edit(template)
			_, err = templates.Update(n.t.Context(), template, metav1.UpdateOptions{})
		}
		return err
	}))
}

// SandboxContainer returns the container of a template in which work runs.
func SandboxContainer(template *Template) *corev1.Container {
	return ContainerOf(&template.Spec.PodTemplate.Spec, "sandbox")
}

// Installer returns the container of a template that brings the runner.
func Installer(template *Template) *corev1.Container {
	return ContainerOf(&template.Spec.PodTemplate.Spec, "install-runner")
}

// WithInitContainer is an edit that has an init container bring the runner and the users' files.
func WithInitContainer(template *Template) {
	pod, installer := &template.Spec.PodTemplate.Spec, *Installer(template)
	installer.Command, installer.Lifecycle = []string{"lullwake-runner", "install", "--users", "/users", "/lullwake"}, nil
	installer.VolumeMounts = append(installer.VolumeMounts, corev1.VolumeMount{Name: "users", MountPath: "/users"})
	pod.InitContainers, pod.Containers = []corev1.Container{installer}, pod.Containers[1:]
	users := slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == "users" })
	pod.Volumes[users].VolumeSource = corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
}

// UseImagesOf gives a shipped pod the images that the cluster has, as a template of it does.
func UseImagesOf(template *Template, pod *corev1.PodSpec) {
	for i := range pod.Containers {
		pod.Containers[i].Image = Installer(template).Image
	}
	ContainerOf(pod, "sandbox").Image = SandboxContainer(template).Image
}

// ContainerOf returns the container or init container with a name, which the pod must have.
func ContainerOf(pod *corev1.PodSpec, name string) *corev1.Container {
	for _, containers := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		if i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == name }); i >= 0 {
			return &containers[i]
		}
	}
	panic("the pod has no container " + name)
}

// Ephemeral is an edit that makes the workspace go with the pod.
func Ephemeral(template *Template) {
	pod := &template.Spec.PodTemplate.Spec
	template.Spec.VolumeClaimTemplates = nil
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: "workspace", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
}

// AddPool makes a pool. The strategy is Recreate or OnReplenish.
func (n *Namespace) AddPool(name, template string, replicas int32, strategy claimapi.SandboxWarmPoolUpdateStrategyType) {
	n.t.Helper()
	pools := n.Extensions.SandboxWarmPools(n.Name)
	_, err := pools.Create(n.t.Context(), &claimapi.SandboxWarmPool{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: claimapi.SandboxWarmPoolSpec{
			Replicas:       &replicas,
			TemplateRef:    claimapi.SandboxTemplateRef{Name: template},
			UpdateStrategy: &claimapi.SandboxWarmPoolUpdateStrategy{Type: strategy},
		},
	}, metav1.CreateOptions{})
	require.NoError(n.t, err)
	n.DeleteLater(pools.Delete, name)
}

// AwaitMembers waits until a pool has, and says that it has, count ready members. It returns their names.
func (n *Namespace) AwaitMembers(name string, count int) (members []string) {
	n.t.Helper()
	n.await("the members of the pool "+name, func() bool {
		pool, err := n.Extensions.SandboxWarmPools(n.Name).Get(n.t.Context(), name, metav1.GetOptions{})
		require.NoError(n.t, err)
		if int(pool.Status.ReadyReplicas) != count || pool.Status.Selector == "" {
			return false
		}
		boxes, err := n.Agents.Sandboxes(n.Name).List(n.t.Context(), metav1.ListOptions{LabelSelector: pool.Status.Selector})
		require.NoError(n.t, err)
		members = nil
		for _, box := range boxes.Items {
			if box.DeletionTimestamp == nil && meta.IsStatusConditionTrue(box.Status.Conditions, string(sandboxapi.SandboxConditionReady)) {
				members = append(members, box.Name)
			}
		}
		return len(members) == count
	})
	return members
}

// DeleteLater deletes an object when the test ends, with a client's Delete method.
func (n *Namespace) DeleteLater(remove func(context.Context, string, metav1.DeleteOptions) error, name string) {
	n.t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), Patience)
		defer cancel()
		if err := remove(ctx, name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
			assert.NoError(n.t, err)
		}
	})
}

func (n *Namespace) await(what string, done func() bool) {
	n.t.Helper()
	for deadline := time.Now().Add(Patience); !done(); time.Sleep(4 * pollInterval) {
		if time.Now().After(deadline) {
			n.t.Fatalf("waited %s for %s in the namespace %s", Patience, what, n.Name)
		}
	}
}
