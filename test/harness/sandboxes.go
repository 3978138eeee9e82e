package harness

import (
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	claimclient "sigs.k8s.io/agent-sandbox/clients/k8s/extensions/clientset/versioned/typed/api/v1beta1"

	"github.com/lullwake/lullwake/pkg/sandbox/local"
)

// InstallationLabel is on every claim and pod of an installation.
const InstallationLabel = "lullwake.sandbox.users.io/installation"

// prepareSandboxes returns the provider's flags. Its clean-up runs after the services have ended.
func (s *Stack) prepareSandboxes(keepLocal bool) []string {
	if OnKubernetes && !keepLocal {
		s.REST, s.Installation = Cluster(s.t), "test-"+strings.ToLower(rand.Text()[:10])
		s.t.Cleanup(func() { DeleteClaims(s.t, s.REST, s.Installation) })
		return []string{"--provider", "kubernetes", "--kubeconfig", Kubeconfig(s.t), "--installation", s.Installation}
	}
	s.LocalDir = s.path("local")
	s.t.Cleanup(func() { StopRunners(s.t, s.LocalDir) })
	return []string{"--provider", "local", "--local-dir", s.LocalDir, "--local-runner", Binary(s.t, "lullwake-runner")}
}

// Kubeconfig returns $KUBECONFIG, which must be set: the user's default may be production.
// A relative path is taken from the root of the repository.
func Kubeconfig(t testing.TB) string {
	t.Helper()
	path := os.Getenv("KUBECONFIG")
	require.NotEmpty(t, path, "tests with the tag cluster need $KUBECONFIG; make test-cluster sets it")
	if filepath.IsAbs(path) {
		return path
	}
	root, err := checkout()
	require.NoError(t, err)
	return filepath.Join(root, path)
}

// Cluster returns the configuration of the cluster under test.
func Cluster(t testing.TB) *rest.Config {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", Kubeconfig(t))
	require.NoError(t, err)
	config.QPS, config.Burst = 100, 200
	return config
}

// DeleteClaims deletes an installation's claims, and with them their sandboxes.
func DeleteClaims(t testing.TB, config *rest.Config, installation string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	client, err := claimclient.NewForConfig(config)
	require.NoError(t, err)
	ours := metav1.ListOptions{LabelSelector: InstallationLabel + "=" + installation}
	claims, err := client.SandboxClaims(metav1.NamespaceAll).List(ctx, ours)
	require.NoError(t, err)
	namespaces := map[string]bool{}
	for _, claim := range claims.Items {
		namespaces[claim.Namespace] = true
	}
	for namespace := range namespaces {
		assert.NoError(t, client.SandboxClaims(namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, ours))
	}
}

// StopRunners ends the runners in a local provider's folder, and fails the test if one crashed.
func StopRunners(t testing.TB, dir string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	provider, err := local.New(local.Config{Dir: dir, Runner: []string{Binary(t, "lullwake-runner")}})
	require.NoError(t, err)
	assert.NoError(t, provider.StopRunners(ctx))

	logs, err := filepath.Glob(filepath.Join(dir, "sandboxes", "*", "runner.log"))
	require.NoError(t, err)
	for _, path := range logs {
		log, err := os.ReadFile(path)
		assert.NoError(t, err)
		name := "the runner of " + filepath.Base(filepath.Dir(path))
		assert.NoError(t, Crash(name, string(log)))
		if t.Failed() && len(log) > 0 {
			t.Logf("--- the end of the log of %s ---\n%s", name, lastLines(string(log), 10))
		}
	}
}
