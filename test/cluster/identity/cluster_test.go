//go:build cluster

package identity

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/yaml"
	rbacclient "k8s.io/client-go/kubernetes/typed/rbac/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientapi "k8s.io/client-go/tools/clientcmd/api"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
	"github.com/lullwake/lullwake/test/harness/cluster"
)

// fetch prints the page at a URL.
const fetch = "wget -qO- "

// These are the broker's permissions that docs/security.md lists.
var (
	namespaceRules = []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"get", "list", "watch"}}}
	clusterRules   = []rbacv1.PolicyRule{{APIGroups: []string{"authentication.k8s.io"}, Resources: []string{"tokenreviews"}, Verbs: []string{"create"}}}
)

// place is a rig's namespace in the test cluster.
type place struct {
	node cluster.Node
	ns   *harness.Namespace
	// examples are by folder.
	examples map[string]*harness.Template
}

func (r *rig) prepareCluster() (namespace string) {
	node, err := cluster.FindNode(harness.Cluster(r.t).Host)
	if err != nil {
		r.t.Skipf("the broker has to run in the network of the cluster that make cluster-up starts: %v", err)
	}
	r.site = site{Network: node.Network(), ip: cluster.NodeIP}
	r.place = &place{node: node, ns: harness.NewNamespace(r.t), examples: map[string]*harness.Template{}}
	for _, example := range []string{"egress", "identity"} {
		r.readExample(example)
		r.addPool("lullwake-"+example, example, 0)
	}
	r.writeBrokerKubeconfig()
	return r.ns.Name
}

// readExample keeps an example's template, and creates its ServiceAccount.
func (r *rig) readExample(example string) {
	rendered, err := cluster.Kustomize(r.t.Context(), "../../../examples/templates/"+example)
	require.NoError(r.t, err)
	for document := range strings.SplitSeq(rendered, "\n---\n") {
		var kind metav1.TypeMeta
		require.NoError(r.t, yaml.Unmarshal([]byte(document), &kind))
		switch kind.Kind {
		case "SandboxTemplate":
			r.examples[example] = &harness.Template{}
			require.NoError(r.t, yaml.UnmarshalStrict([]byte(document), r.examples[example]))
		case "ServiceAccount":
			var account corev1.ServiceAccount
			require.NoError(r.t, yaml.UnmarshalStrict([]byte(document), &account))
			account.Namespace = r.ns.Name
			_, err := r.ns.Core.ServiceAccounts(r.ns.Name).Create(r.t.Context(), &account, metav1.CreateOptions{})
			require.NoError(r.t, err)
		}
	}
}

// addPool installs an example under a name, changing only the images and where the broker is.
func (r *rig) addPool(name, example string, replicas int32, edits ...func(*corev1.PodSpec)) {
	r.ns.AddTemplate(name, func(template *harness.Template) {
		spec := r.examples[example].Spec.DeepCopy()
		harness.UseImagesOf(template, &spec.PodTemplate.Spec)
		template.Spec = *spec
		pod := &template.Spec.PodTemplate.Spec
		require.Len(r.t, template.Spec.NetworkPolicy.Egress, 1)
		rule := &template.Spec.NetworkPolicy.Egress[0]
		rule.To = []networkingv1.NetworkPolicyPeer{{IPBlock: &networkingv1.IPBlock{CIDR: r.ip + "/32"}}}
		for _, port := range rule.Ports {
			*port.Port = intstr.FromInt(map[int]int{8424: r.proxyPort, 8423: r.attestPort}[port.Port.IntValue()])
		}
		for _, edit := range edits {
			edit(pod)
		}
	})
	r.ns.AddPool(name, name, replicas, claimapi.RecreateSandboxWarmPoolUpdateStrategyType)
}

// writeBrokerKubeconfig makes the broker a user who has its permissions and no more.
func (r *rig) writeBrokerKubeconfig() {
	admin, user := harness.Cluster(r.t), metav1.ObjectMeta{Name: r.ns.Name + "-broker"}
	api, subjects := rbacclient.NewForConfigOrDie(admin), []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user.Name}}
	_, err := api.ClusterRoles().Create(r.t.Context(), &rbacv1.ClusterRole{ObjectMeta: user, Rules: clusterRules}, metav1.CreateOptions{})
	require.NoError(r.t, err)
	r.ns.DeleteLater(api.ClusterRoles().Delete, user.Name)
	_, err = api.ClusterRoleBindings().Create(r.t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: user,
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: user.Name},
		Subjects:   subjects,
	}, metav1.CreateOptions{})
	require.NoError(r.t, err)
	r.ns.DeleteLater(api.ClusterRoleBindings().Delete, user.Name)
	_, err = api.Roles(r.ns.Name).Create(r.t.Context(), &rbacv1.Role{ObjectMeta: user, Rules: namespaceRules}, metav1.CreateOptions{})
	require.NoError(r.t, err)
	_, err = api.RoleBindings(r.ns.Name).Create(r.t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: user, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: user.Name}, Subjects: subjects,
	}, metav1.CreateOptions{})
	require.NoError(r.t, err)

	require.NoError(r.t, clientcmd.WriteToFile(clientapi.Config{
		CurrentContext: "broker",
		Contexts:       map[string]*clientapi.Context{"broker": {Cluster: "node", AuthInfo: "broker"}},
		Clusters:       map[string]*clientapi.Cluster{"node": {Server: cluster.APIServer, CertificateAuthorityData: admin.CAData}},
		AuthInfos: map[string]*clientapi.AuthInfo{"broker": {
			ClientCertificateData: admin.CertData, ClientKeyData: admin.KeyData, Impersonate: user.Name,
		}},
	}, r.path("kubeconfig")))
}

// addSplitBrokers starts one replica that sidecars talk to and another that is the proxy, so that
// a test can stop handshakes and renewals alone. It returns the first.
func (r *rig) addSplitBrokers(flags ...string) (attester *harness.Process) {
	r.addBroker(append(flags, "--listen", r.at(r.sparePort))...)
	return r.addBroker(append(flags, "--proxy-listen", r.at(r.sparePort+1))...)
}

// awaitPod waits until the pod of this name runs.
func (r *rig) awaitPod(t *testing.T, name string) (pod *corev1.Pod) {
	t.Helper()
	await(t, "the pod "+name, func() bool {
		var err error
		pod, err = r.ns.Core.Pods(r.ns.Name).Get(t.Context(), name, metav1.GetOptions{})
		return err == nil && pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodRunning && pod.Status.PodIP != ""
	})
	return pod
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(harness.Patience); !done(); time.Sleep(100 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "waited %s for %s", harness.Patience, what)
	}
}

func (r *rig) callerIn(t *testing.T, pod *corev1.Pod) caller {
	t.Helper()
	network, err := r.node.PodNetwork(string(pod.UID))
	require.NoError(t, err)
	return caller{t: t, rig: r, from: network}
}

// reaches reports whether a connection that goes round the proxy is accepted.
func (c caller) reaches(port int) bool {
	ctx, cancel := context.WithTimeout(c.t.Context(), time.Second)
	defer cancel()
	conn, err := c.from.DialContext(ctx, "tcp", c.rig.at(port))
	return err == nil && conn.Close() == nil
}

// awaitPolicy waits for the pod's NetworkPolicy, which here takes hold a moment after it starts.
func (c caller) awaitPolicy() {
	c.t.Helper()
	await(c.t, "the pod's NetworkPolicy", func() bool { return !c.reaches(c.rig.a.port) && c.reaches(c.rig.proxyPort) })
}

// launch returns the latest state that says how the session got its pod.
func (s *session) launch() (latest events.StateChange) {
	s.t.Helper()
	s.Await("a launch", func() bool {
		for _, change := range s.States() {
			if change.Launch != "" {
				latest = change
			}
		}
		return latest.Launch != ""
	})
	return latest
}

func (s *session) pod() *corev1.Pod {
	s.t.Helper()
	return s.rig.awaitPod(s.t, s.launch().Sandbox)
}

func (s *session) network() cluster.Network { return s.rig.callerIn(s.t, s.pod()).from }

func (s *session) epoch() *store.Identity {
	s.t.Helper()
	epoch, err := s.rig.store.Identity(s.t.Context(), s.Address)
	require.NoError(s.t, err)
	return epoch
}

// requireBound returns the session's epoch, which must be live and name its present pod.
func (s *session) requireBound() *store.Identity {
	s.t.Helper()
	epoch, pod := s.epoch(), s.pod()
	require.True(s.t, epoch.Live(time.Now()), "%+v", epoch)
	require.Equal(s.t, []string{pod.Name, string(pod.UID), pod.Status.PodIP}, []string{epoch.Pod, epoch.PodUID, epoch.IP.String()})
	require.Empty(s.t, epoch.Bootstrap, "the bootstrap value is spent")
	return epoch
}

// requireStartFailed sends a command, which must not run, and returns the cause.
func (s *session) requireStartFailed() string {
	s.t.Helper()
	result := s.Result(s.Exec("touch ran"))
	require.Equal(s.t, events.ReasonStartFailed, result.Reason, result.Message)
	return result.Message
}
