package telemetry

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/dev/ports"
	"github.com/lullwake/lullwake/test/harness"
)

// unusedAddress is reserved for the test, and nothing listens there.
func unusedAddress(t *testing.T) string {
	block, err := ports.Reserve(0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = block.Close() })
	return ports.Address(block.Port(0))
}

func writeFile(t *testing.T, content string) (path string) {
	path = filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// awaitProbes waits until each service is live, and its /readyz and its metric say what is wanted.
func awaitProbes(t *testing.T, want string, services ...*harness.Process) {
	t.Helper()
	wantStatus, wantMetric := http.StatusServiceUnavailable, 0.0
	if want == "ok" {
		wantStatus, wantMetric = http.StatusOK, 1
	}
	for _, p := range services {
		eventually(t, func(c *assert.CollectT) {
			status, _ := get(c, "http://"+monitorOf(c, p)+"/livez")
			require.Equal(c, http.StatusOK, status)
			status, body := get(c, "http://"+monitorOf(c, p)+"/readyz")
			require.Equal(c, wantStatus, status, body)
			require.Contains(c, body, want)
			require.Equal(c, wantMetric, scrape(c, p).sum("lullwake_ready"))
		})
	}
}

func TestReadinessFollowsDependenciesAndLivenessDoesNot(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, watched(harness.OwnNATS(), harness.OwnTemporal(), harness.WithGateway(),
		harness.Without(harness.Ingest), harness.Without(harness.Worker), harness.Without(harness.Gateway))...)
	s.NATS.Stop()
	broker := harness.Launch(t, nil, "lullwake-broker", monitorFlag, "--provider=local", "--nats-url", s.NATSURL,
		"--proxy-listen=127.0.0.1:0", "--key-secret-file", writeFile(t, rand.Text()+rand.Text()))
	for _, p := range []*harness.Process{s.Ingest, s.Worker, s.Gateway} {
		p.Launch()
	}
	awaitProbes(t, "starting", s.Ingest, s.Worker, s.Gateway, broker)
	s.NATS.Start()
	awaitProbes(t, "ok", s.Ingest, s.Worker, s.Watcher, s.Gateway, broker)

	s.NATS.Kill()
	awaitProbes(t, "cannot use NATS", s.Gateway, broker, s.Worker)
	awaitProbes(t, "ok", s.Watcher)
	assert.NotContains(t, scrape(t, s.Ingest), "lullwake_backlog_events", "what cannot be read is left out")
	s.NATS.Start()
	awaitProbes(t, "ok", s.Ingest, s.Worker, s.Gateway, broker)

	s.Temporal.Kill()
	awaitProbes(t, "cannot use Temporal", s.Ingest, s.Worker, s.Watcher)
	awaitProbes(t, "ok", s.Gateway, broker)
	s.NewSession(t).Exec("true")
	eventually(t, func(c *assert.CollectT) {
		totals := scrape(c, s.Ingest)
		assert.Equal(c, 1.0, totals.sum("lullwake_unsignalled_events"))
		assert.Positive(c, totals.sum("lullwake_oldest_unsignalled_seconds"))
	})
	s.Temporal.Start()
	awaitProbes(t, "ok", s.Ingest, s.Worker, s.Watcher)
	eventually(t, func(c *assert.CollectT) {
		assert.Zero(c, scrape(c, s.Ingest).sum("lullwake_oldest_unsignalled_seconds"))
	})
}

func TestTheAPIServerCountsForReadinessAndClientGoLogsAsWeDo(t *testing.T) {
	t.Parallel()
	var down atomic.Bool
	api := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Warning", `299 - "this version is deprecated"`)
		if down.Load() || r.URL.Path != "/readyz" && r.URL.Path != "/version" {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	t.Cleanup(api.Close)
	token := rand.Text()
	kubeconfig := writeFile(t, fmt.Sprintf(`
current-context: test
contexts: [{name: test, context: {cluster: test, user: test}}]
clusters: [{name: test, cluster: {server: %q, insecure-skip-tls-verify: true}}]
users: [{name: test, user: {token: %s}}]`, api.URL, token))

	watcher := harness.Launch(t, nil, "lullwake-watcher", monitorFlag, "--log-level=debug",
		"--kubeconfig", kubeconfig, "--temporal-address", shared.Stack(t).TemporalAddress)
	awaitProbes(t, "ok", watcher)
	down.Store(true)
	awaitProbes(t, "cannot use Kubernetes", watcher)

	watcher.AwaitLog("this version is deprecated")
	requireLine(t, watcher, line{"library": "client-go", "service": "watcher", "message": "Warning: this version is deprecated"})
	assert.NotContains(t, watcher.Log(), token)
}
