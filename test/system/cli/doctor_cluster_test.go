//go:build cluster

package cli_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/test/harness"
	"github.com/lullwake/lullwake/test/harness/cluster"
)

// A site is a namespace of the test's own, and doctor for services outside the cluster.
type site struct {
	patient
	*harness.Namespace
}

func newSite(t *testing.T) site {
	t.Parallel()
	ns := harness.NewNamespace(t)
	args := []string{"kubernetes", "--kubeconfig", harness.Kubeconfig(t), "--namespace=", "--controller-namespace", ns.Name}
	return site{patient{operatorOf(t, &harness.Stack{}), args}, ns}
}

// using gives the site's tenant these profiles, of which one is "default".
func (s site) using(profiles string) patient {
	return s.with("--config", s.file("profiles.yaml", fmt.Sprintf("tenants: {a: {namespace: %s}}\nprofiles: {%s}", s.Namespace.Name, profiles)))
}

func (s site) kubectl(stdin string, args ...string) {
	s.Helper()
	cmd := exec.Command(cluster.Kubectl(), append([]string{"--kubeconfig", harness.Kubeconfig(s.T), "--namespace", s.Namespace.Name}, args...)...)
	cmd.Stdin = strings.NewReader(stdin)
	output, err := cmd.CombinedOutput()
	require.NoError(s.T, err, "%s", output)
}

func (s site) addPool(name string, replicas int32, edits ...func(*harness.Template)) {
	s.AddTemplate(name, edits...)
	s.AddPool(name, name, replicas, claimapi.RecreateSandboxWarmPoolUpdateStrategyType)
}

// distorted returns a kubeconfig through which the answers under a path are edited, or with no
// edit are not found. It stands in for a fault that would hit all users of the cluster.
func (s site) distorted(path string, edit *strings.Replacer) string {
	config := harness.Cluster(s.T)
	transport, err := rest.TransportFor(config)
	require.NoError(s.T, err)
	target, err := url.Parse(config.Host)
	require.NoError(s.T, err)
	server := httptest.NewServer(&httputil.ReverseProxy{
		Transport: transport,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Header.Set("Accept", "application/json")
			r.Out.Header.Del("Accept-Encoding")
			if edit == nil && strings.HasPrefix(r.In.URL.Path, path) {
				r.Out.URL.Path = "/apis/absent.example.com/v1"
			}
		},
		ModifyResponse: func(r *http.Response) error {
			if edit == nil || !strings.HasPrefix(r.Request.URL.Path, path) {
				return nil
			}
			defer r.Body.Close()
			body, err := io.ReadAll(r.Body)
			r.Body = io.NopCloser(bytes.NewBufferString(edit.Replace(string(body))))
			r.Header.Del("Content-Length")
			return err
		},
	})
	s.Cleanup(server.Close)
	return s.file(harness.UniqueName(), fmt.Sprintf(
		"{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}", server.URL))
}

func TestDoctorOnlyReadsTheCluster(t *testing.T) {
	s := newSite(t)
	s.addPool("good", 2)
	s.AwaitMembers("good", 2)
	proxy := harness.NewAPIProxy(t, "")
	proxy.Fail(func(r *http.Request) bool {
		return r.Method != http.MethodGet && !strings.HasSuffix(r.URL.Path, "subjectaccessreviews")
	})
	p := s.using("default: {pool: good}").with("--kubeconfig", proxy.Kubeconfig)
	assert.Regexp(t, `(?s)crds.*controller.*rbac worker.*rbac watcher.*pool.*template.*storage-class \(default\).*network`, p.isWell())
	assert.Zero(t, proxy.Failed())

	proxy.Down()
	p.finds(`fail kubernetes connection: .*\| Check --kubeconfig`)
	p.with("--kubeconfig", harness.NewAPIProxy(t, harness.UniqueName()).Kubeconfig).finds(
		`fail kubernetes namespace .*not checked: .*forbidden.*\| Run doctor with a kubeconfig that may`)
}

func TestDoctorOnPoolsTemplatesAndStorage(t *testing.T) {
	s := newSite(t)
	retained := harness.UniqueName()
	s.kubectl(fmt.Sprintf("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %s}, provisioner: example.com/none, reclaimPolicy: Retain}", retained), "apply", "-f-")
	t.Cleanup(func() { s.kubectl("", "delete", "storageclass", retained) })
	inClass := func(name string) func(*harness.Template) {
		return func(template *harness.Template) { template.Spec.VolumeClaimTemplates[0].Spec.StorageClassName = &name }
	}
	s.addPool("retained", 0, inClass(retained))
	s.addPool("classless", 1, inClass("absent"))
	s.addPool("imageless", 1, harness.Ephemeral, func(template *harness.Template) {
		installer := harness.Installer(template)
		installer.Image, installer.ImagePullPolicy = "localhost/absent:1", corev1.PullNever
	})
	s.addPool("stranding", 0, func(template *harness.Template) { template.Spec.FailedPodPolicy = "Retain" })
	s.addPool("hasty", 0, func(template *harness.Template) {
		template.Spec.PodTemplate.Spec.TerminationGracePeriodSeconds = new(int64(5))
	})
	s.AddPool("bare", "gone", 0, claimapi.RecreateSandboxWarmPoolUpdateStrategyType)

	s.using(`default: {pool: [absent, bare, imageless, stranding, hasty]}, b: {pool: classless, startTimeout: 1s}, c: {pool: retained, container: main}`).finds(
		`fail kubernetes pool \S+/absent: the profile default names .*\|.* get sandboxwarmpools`,
		`fail kubernetes template \S+/gone: the pool bare names .*\|.* get sandboxtemplates`,
		`fail kubernetes pool \S+/imageless: 0 of 1 ready: .*ErrImageNeverPull.*\| Correct the template imageless`,
		`fail kubernetes template \S+/imageless: .*is refused.*\|.* ephemeral: true`,
		`warn kubernetes template \S+/stranding: .*\| Set failedPodPolicy`,
		`warn kubernetes template \S+/hasty: .*killed 5s after.*\| Raise terminationGracePeriodSeconds`,
		`fail kubernetes pool \S+/classless: 0 of 1 ready: .*PersistentVolumeClaim.*\|.* describe sandbox/`,
		`fail kubernetes storage-class absent: the template classless .*\| Create it`,
		`fail kubernetes template \S+/retained: it has no container main.*\| Rename`,
		`warn kubernetes storage-class `+retained+`: .*\|.* reclaimPolicy: Delete`)
	s.with("--config", s.file("elsewhere.yaml", "tenants: {a: {namespace: absent}}")).finds(
		`fail kubernetes namespace absent: .*\| Apply the tenant's`, `warn kubernetes controller: there is no Deployment`)
}

func TestDoctorOnFaultsOfTheWholeCluster(t *testing.T) {
	s := newSite(t)
	s.addPool("good", 0)
	p := s.using("default: {pool: good}")
	through := func(path string, edit *strings.Replacer) patient {
		return p.with("--kubeconfig", s.distorted(path, edit))
	}
	const extensions, install = "/apis/extensions.agents.x-k8s.io", `.*\|.* kubectl apply -f \S+/sandbox-with-extensions.yaml`

	through("/apis/agents.x-k8s.io", nil).finds(`fail kubernetes crds agents.x-k8s.io: ` + install)
	through(extensions, nil).finds(`ok kubernetes crds agents.x-k8s.io`, `fail kubernetes crds extensions.agents.x-k8s.io: `+install)
	through(extensions, strings.NewReplacer(`"status":`, `"unset":`)).finds(`fail kubernetes controller: no controller .* SandboxWarmPool \S+/good` + install)
	through("/apis/storage.k8s.io", strings.NewReplacer("is-default-class", "unset")).finds(
		`fail kubernetes storage-class \(default\): .*no default \|.* kubectl annotate storageclass`)

	through("/api/v1", strings.NewReplacer(`"pods/resize"`, `"pods/unset"`)).finds(`warn kubernetes resize \S+: the cluster has no pods/resize.*\| Upgrade`)

	// Doctor looks for the controller in the site's namespace, so the real one is not disturbed.
	s.kubectl("", "create", "deployment", "agent-sandbox-controller", "--image=localhost/absent:1", "--replicas=0")
	p.finds(`fail kubernetes controller: it runs without --extensions` + install)
	s.kubectl("", "patch", "deployment", "agent-sandbox-controller", "--type=json",
		`--patch=[{"op":"add","path":"/spec/template/spec/containers/0/args","value":["--extensions"]}]`)
	p.finds(`fail kubernetes controller: it is scaled to zero \| kubectl .* scale deployment/agent-sandbox-controller`)
}

func TestDoctorOnTheShippedManifests(t *testing.T) {
	s := newSite(t)
	rendered, err := cluster.Kustomize(t.Context(), "../../../deploy/kustomize/overlays/prod")
	require.NoError(t, err)
	// apply moves the objects whose start matches into the site's namespace, with images that are never pulled.
	apply := func(pattern string) {
		var picked []string
		for document := range strings.SplitSeq(rendered, "\n---\n") {
			if regexp.MustCompile(`(?ms)^kind: ` + pattern).MatchString(document) {
				picked = append(picked, document)
			}
		}
		text := regexp.MustCompile(`(?m)namespace: lullwake(-sandboxes)?$`).ReplaceAllString(strings.Join(picked, "\n---\n"), "namespace: "+s.Namespace.Name)
		s.kubectl(regexp.MustCompile(`( +)image: .*`).ReplaceAllString(text, "${1}image: localhost/absent:1\n${1}imagePullPolicy: Never"), "apply", "-f-")
	}
	name := s.Namespace.Name
	p := s.with("--namespace", name)
	p.finds(`fail kubernetes deployment: the namespace \S+ has none.*\|.* docs/deploy.md`)

	apply(`(ConfigMap|Deployment)$`)
	s.addPool("lullwake-identity", 0)
	s.kubectl("", "create", "serviceaccount", "lullwake-ingest")
	s.kubectl("", "scale", "deployment/lullwake-ingest", "--replicas=1")
	s.kubectl("", "scale", "deployment/lullwake-gateway", "--replicas=0")
	setProfiles := func(text string) {
		s.kubectl("", "patch", "configmap/lullwake-profiles", "--patch", fmt.Sprintf(`{"data":{"profiles.yaml":%q}}`, text))
	}
	setProfiles("tenants: {a: {namespace: " + name + "}}\nprofiles: {default: {pool: lullwake-identity, identity: true, egress: {}}}")
	p.finds(
		`fail kubernetes deployment lullwake-ingest: 0 of 1 available: (ErrImageNeverPull|ContainerCreating).*\|.* describe pod/lullwake-ingest-`,
		`fail kubernetes deployment lullwake-worker: 0 of 2 available: .*serviceaccount.*\|.* describe deployment/lullwake-worker`,
		`fail kubernetes deployment lullwake-gateway: it is scaled to zero \| kubectl .* scale`,
		`ok kubernetes profiles lullwake-profiles: 1 tenant`,
		`fail kubernetes rbac worker in \S+ the ServiceAccount \S+/lullwake-worker may not get sandboxclaims.*\|.*tenant/roles.yaml`,
		`warn kubernetes resize \S+: .* may not patch pods/resize, so dozing.*\|.*tenant/roles.yaml`,
		`fail kubernetes rbac watcher in `, `fail kubernetes rbac broker in `+name,
		`fail kubernetes rbac broker in the cluster: .*create tokenreviews \|.*tokenreviews.yaml`)

	apply(`Role(Binding)?$`)
	p.finds(`ok kubernetes rbac worker in `, `ok kubernetes resize `, `ok kubernetes rbac watcher in `, `ok kubernetes rbac broker in `+name)
	s.kubectl("", "patch", "role/lullwake-worker", "--type=json", `--patch=[{"op":"replace","path":"/rules/5/verbs","value":["get"]}]`)
	s.kubectl("", "delete", "deployment", "lullwake-watcher", "lullwake-broker")
	p.finds(
		`fail kubernetes rbac worker in .* may not create pods/exec \|`,
		`fail kubernetes deployment lullwake-watcher: it does not exist.*\| Apply this installation's`,
		`fail kubernetes template .*no broker attests pods \| Add the component identity`)
	setProfiles("tenant: {}")
	p.finds(`fail kubernetes profiles lullwake-profiles: line 1.*\| Correct`)
}
