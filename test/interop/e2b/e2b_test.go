//go:build interop

package e2b

import (
	"encoding/hex"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/dev/connection"
	"github.com/lullwake/lullwake/internal/jsonfile"
	"github.com/lullwake/lullwake/test/harness"
)

// packages are the names of the SDK's two versions in testdata/package.json.
var packages = []string{"e2b", "e2b-2.45"}

func TestMain(m *testing.M) { harness.Main(m) }

// TestE2BOnDev has nothing but the example's profiles and the variables that lullwake dev gives.
func TestE2BOnDev(t *testing.T) {
	t.Parallel()
	s := newSuites(t, startDev(t))
	for _, name := range packages {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s.run(t, []string{"TEST_PACKAGE=" + name}, "sandbox", "lifetime", "snapshots", "refusals", "commands", "pty", "files", "watch", "git", "ports")
		})
	}
	t.Run("others", func(t *testing.T) {
		t.Parallel()
		s.run(t, []string{"TEST_PYTHON_PATH=" + harness.PythonBin(t, "tools") + ":/usr/bin:/bin"}, "interpreter", "computesdk", "mastra", "openai", "crowd", "coverage")
	})
}

// TestE2BOnServices has several tenants, and a gateway that it can kill.
func TestE2BOnServices(t *testing.T) {
	t.Parallel()
	config, err := os.ReadFile("testdata/profiles.yaml")
	require.NoError(t, err)
	const readerToken = "lwk_default_only-reads-and-only-in-this-test-on-loopback"
	stack := harness.Start(t, harness.WithGateway(),
		harness.WithConfig(strings.ReplaceAll(string(config), "READER_HASH", catalog.HashToken(readerToken))))
	_, replica := stack.AddGateway()
	restart := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		stack.Gateway.Kill()
		stack.Gateway.Start()
	}))
	t.Cleanup(restart.Close)

	key := func(token string) string { return "e2b_" + hex.EncodeToString([]byte(token)) }
	s := newSuites(t, map[string]string{
		"E2B_API_URL": stack.HTTPURL, "E2B_SANDBOX_URL": stack.HTTPURL, "E2B_DOMAIN": "lullwake.localhost", "E2B_API_KEY": key(stack.Token),
		"TEST_OTHER_KEY": key(harness.TokenFor("other")), "TEST_READER_KEY": key(readerToken),
		"TEST_REPLICA": replica, "TEST_RESTART": restart.URL,
	})
	for _, name := range packages {
		t.Run(name, func(t *testing.T) { s.run(t, []string{"TEST_PACKAGE=" + name}, "isolation", "restart") })
	}
}

// startDev returns the variables for E2B's SDKs.
func startDev(t *testing.T) map[string]string {
	dir := t.TempDir()
	args := []string{"dev", "--nats-port=0", "--http-port=0", "--dir", dir, "--config", "../../../examples/e2b/profiles.yaml"}
	// With no temporal CLI to be found, dev runs the pinned server.
	env := []string{"PATH=" + dir}
	if harness.OnKubernetes {
		args, env = append(args, "--provider", "kubernetes"), append(env, "KUBECONFIG="+harness.Kubeconfig(t))
		t.Cleanup(func() {
			var manifest struct{ Installation string }
			require.NoError(t, jsonfile.Read(filepath.Join(dir, "dev.json"), &manifest))
			harness.DeleteClaims(t, harness.Cluster(t), manifest.Installation)
		})
	} else {
		t.Cleanup(func() { harness.StopRunners(t, filepath.Join(dir, "local")) })
	}
	harness.Launch(t, env, "lullwake", args...).AwaitLog("Lullwake is ready")
	info, err := connection.Read(dir)
	require.NoError(t, err)
	return info.E2B
}

// suites runs the files of testdata.
type suites struct {
	node, project string
	env           []string
}

func newSuites(t *testing.T, variables map[string]string) suites {
	s := suites{node: filepath.Join(harness.NodeBin(t), "node"), project: harness.NodeProject(t, "testdata")}
	// Nothing of the caller's, such as a key for E2B or a model, may lead elsewhere.
	s.env = []string{"MASTRA_TELEMETRY_DISABLED=1", "OPENAI_AGENTS_DISABLE_TRACING=1", fmt.Sprint("TEST_PODS=", harness.OnKubernetes)}
	for name, value := range variables {
		s.env = append(s.env, name+"="+value)
	}
	return s
}

func (s suites) run(t *testing.T, env []string, names ...string) {
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			cmd := exec.CommandContext(t.Context(), s.node, "--test", "--test-force-exit", "--test-reporter=spec", "--test-timeout=300000", name+".js")
			cmd.Dir, cmd.Env = s.project, slices.Concat(s.env, env)
			output, err := cmd.CombinedOutput()
			require.NoError(t, err, "%s", output)
			t.Logf("%s", output)
		})
	}
}
