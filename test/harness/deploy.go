package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/dev/temporal"
	"github.com/lullwake/lullwake/internal/filelock"
	"github.com/lullwake/lullwake/test/harness/cluster"
	"github.com/lullwake/lullwake/test/release"
)

// podsVariable is set by make test-cluster. One test by itself is quicker without it.
const podsVariable = "LULLWAKE_TEST_PODS"

// InPodsIfAsked has [Start] call [Deploy] if the tests are on Kubernetes and $LULLWAKE_TEST_PODS is set.
func InPodsIfAsked() Option {
	return func(o *options) { o.inPods = OnKubernetes && os.Getenv(podsVariable) != "" }
}

// Deploy applies the dev overlay to the test cluster, changing only its images, its profile file
// and any flags. It has a gateway. The cluster holds one such stack, so others wait for it to end.
func Deploy(t testing.TB, opts ...Option) *Stack {
	t.Helper()
	o := collect(opts)
	s := &Stack{t: t, dir: t.TempDir(), withTokens: true, REST: Cluster(t), Installation: UniqueName()}
	d := newDeployment(t, s.dir)
	s.ConfigFile = filepath.Join(d.Dir, site, "profiles.yaml")
	s.SetConfig(o.config)
	d.Add("resources", "../deploy/kustomize/overlays/dev")
	d.Add("configMapGenerator",
		object{"name": profilesMap, "namespace": ServiceNamespace, "behavior": "replace", "files": []string{"profiles.yaml"}},
		object{"name": "lullwake-settings", "namespace": ServiceNamespace, "behavior": "merge", "literals": []string{"LULLWAKE_INSTALLATION=" + s.Installation}})
	for name, flags := range o.flags {
		patch, err := json.Marshal([]object{{"op": "add", "path": "/spec/template/spec/containers/0/args", "value": flags}})
		require.NoError(t, err)
		d.Add("patches", object{"target": object{"kind": "Deployment", "name": "lullwake-" + name}, "patch": string(patch)})
	}

	d.remove(t, "--wait") // what a killed run has left
	t.Cleanup(func() {
		d.remove(t, "--wait=false")
		DeleteClaims(t, s.REST, s.Installation)
	})
	inPods := func(name string) *Process {
		p := &Process{t: t, name: name, podLogs: func() string { return d.Logs(name) }}
		s.processes = append(s.processes, p)
		return p
	}
	s.Ingest, s.Worker, s.Watcher = inPods("lullwake-ingest"), inPods("lullwake-worker"), inPods("lullwake-watcher")
	s.Gateway, s.NATS, s.Temporal = inPods("lullwake-gateway"), inPods("nats"), inPods("temporal")
	inPods("lullwake-broker")
	inPods("garage")
	t.Cleanup(s.stop)
	t.Cleanup(func() { d.checkPods(t) })
	d.Apply(t)
	d.AwaitRollouts(t)

	s.Pods, s.Token = d, TokenFor(catalog.DefaultName)
	secret, err := d.core.Secrets(ServiceNamespace).Get(t.Context(), "lullwake-nats", metav1.GetOptions{})
	require.NoError(t, err)
	s.NATSURL = fmt.Sprintf("nats://lullwake:%s@%s", secret.Data["password"], d.forward(t, "nats", 4222))
	s.TemporalAddress, s.TemporalNamespace = d.forward(t, "temporal", 7233), temporal.Namespace
	s.HTTPURL = "http://" + d.forward(t, "lullwake-gateway", 8422)
	s.connect()
	return s
}

// newDeployment takes its turn at the cluster, loads the images, and lays out dir like a checkout.
func newDeployment(t testing.TB, dir string) *Deployment {
	t.Helper()
	node, err := cluster.FindNode(Cluster(t).Host)
	require.NoError(t, err, "images can be loaded only into the cluster that make cluster-up starts")
	turn, err := filelock.Wait(t.Context(), cluster.Kubeconfig()+".deployed")
	require.NoError(t, err)
	t.Cleanup(func() { _ = turn.Close() })

	root, err := checkout()
	require.NoError(t, err)
	for _, folder := range []string{"deploy", "examples"} {
		require.NoError(t, os.Symlink(filepath.Join(root, folder), filepath.Join(dir, folder)))
	}
	require.NoError(t, os.Mkdir(filepath.Join(dir, site), 0o700))
	ns := DefaultNamespace(t)
	d := &Deployment{Node: node, Dir: dir, core: ns.Core, kustomization: map[string][]any{}}

	images, err := node.LoadServiceImages(context.Background(), root, Binary(t, "nats-server"))
	require.NoError(t, err)
	// The default template stays as it is, since other tests use its pool.
	installed, err := ns.Extensions.SandboxTemplates(ns.Name).Get(t.Context(), defaultTemplate, metav1.GetOptions{})
	require.NoError(t, err)
	images[release.Repository(release.Registry, "lullwake-runner")] = Installer(installed).Image
	images["busybox"] = cluster.WorkloadImage
	for repository, image := range images {
		name, tag, _ := strings.Cut(image, ":")
		d.Add("images", object{"name": repository, "newName": name, "newTag": tag})
	}
	return d
}

// remove returns once no worker is left to make sandboxes.
func (d *Deployment) remove(t testing.TB, wait string) {
	t.Helper()
	remove := func(args ...string) {
		d.Kubectl(t, append([]string{"delete", "--ignore-not-found", fmt.Sprint("--timeout=", rolloutPatience)}, args...)...)
	}
	remove("--namespace", ServiceNamespace, "deployment/lullwake-worker", "--cascade=foreground")
	remove("namespace/"+ServiceNamespace, "clusterrole/lullwake-broker", "clusterrolebinding/lullwake-broker", wait)
}
