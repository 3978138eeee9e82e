//go:build interop

package telemetry

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/lullwake/lullwake/internal/dev/child"
	"github.com/lullwake/lullwake/test/harness"
	"github.com/lullwake/lullwake/test/harness/cluster"
)

// prometheusProgram returns the path of prometheus or promtool.
func prometheusProgram(t *testing.T, name string) string {
	unpacking.Lock()
	defer unpacking.Unlock()
	return filepath.Join(harness.Installed(t, "debian-prometheus", func(dir string) {
		require.NoError(t, cluster.UnpackDebian(t.Context(), dir, "prometheus"))
	}), "usr", "bin", name)
}

var unpacking sync.Mutex

func promtool(t *testing.T, dir, stdin string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), prometheusProgram(t, "promtool"), args...)
	cmd.Dir, cmd.Stdin = dir, strings.NewReader(stdin)
	output, err := cmd.CombinedOutput()
	assert.NoError(t, err, "promtool %s\n%s", args, output)
}

// withRules returns a copy of testdata, and in it the shipped rules as Prometheus itself takes them.
func withRules(t *testing.T) (dir string) {
	dir = t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata")))
	var resource struct{ Spec any }
	require.NoError(t, yaml.Unmarshal(readFile(t, rulesFile), &resource))
	rules, err := yaml.Marshal(resource.Spec)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "rules.yaml"), rules, 0o600))
	return dir
}

func TestPromtoolPassesTheRules(t *testing.T) {
	t.Parallel()
	dir := withRules(t)
	promtool(t, dir, "", "check", "rules", "rules.yaml")
	promtool(t, dir, "", "test", "rules", "alerts.yaml")
	for _, alert := range alerts(t) {
		assert.Contains(t, string(readFile(t, "testdata/alerts.yaml")), `alertname="`+alert.Alert+`"`, "no test makes it fire")
	}
}

var (
	selector = regexp.MustCompile(`lullwake_\w+(\{[^}]*\})?`)
	grouping = regexp.MustCompile(`by \(([^)]*)\)`)
)

func TestPrometheusFindsAllThatTheRulesAndTheDashboardAskFor(t *testing.T) {
	t.Parallel()
	stack := shared.Stack(t)
	useEveryMetric(t, stack)
	var targets []string
	for _, p := range []*harness.Process{stack.Ingest, stack.Worker, stack.Watcher, stack.Gateway} {
		promtool(t, "", exposition(t, p), "check", "metrics")
		targets = append(targets, monitorOf(t, p))
	}
	query := startPrometheus(t, targets)

	expressions := panelQueries(t)
	for _, alert := range alerts(t) {
		expressions = append(expressions, alert.Expr)
	}
	for _, expression := range expressions {
		expression = strings.NewReplacer("$tenant", "default", "$__rate_interval", "1m").Replace(expression)
		require.NotEmpty(t, selector.FindString(expression), expression)
		for _, series := range selector.FindAllString(expression, -1) {
			eventually(t, func(c *assert.CollectT) { require.NotEmpty(c, query(c, series), "no service exposes %s", series) })
		}
		// Grouping by a label that does not exist is no error to Prometheus.
		labels := query(t, selector.FindString(expression))[0]
		for _, by := range grouping.FindAllStringSubmatch(expression, -1) {
			for label := range strings.SplitSeq(by[1], ", ") {
				assert.Contains(t, labels, label, expression)
			}
		}
		query(t, expression)
	}
	eventually(t, func(c *assert.CollectT) {
		assert.Len(c, query(c, "lullwake_ready == 1"), len(targets))
		assert.Empty(c, query(c, `ALERTS{alertname=~"LullwakeServiceDown|LullwakeReplicaNotReady"}`))
	})
}

// startPrometheus returns a function that gives the labels of each series that a query finds.
func startPrometheus(t *testing.T, targets []string) (query func(require.TestingT, string) []map[string]string) {
	dir, address := withRules(t), unusedAddress(t)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), fmt.Appendf(nil, `
global: {scrape_interval: 2s, evaluation_interval: 1s}
rule_files: [rules.yaml]
scrape_configs: [{job_name: any, static_configs: [{targets: ["%s"]}]}]`, strings.Join(targets, `", "`)), 0o600))
	cmd := exec.Command(prometheusProgram(t, "prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data",
		"--web.listen-address", address, "--log.level=error")
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	process, err := child.Start(cmd)
	require.NoError(t, err)
	t.Cleanup(process.Kill)

	return func(t require.TestingT, expression string) (series []map[string]string) {
		var answer struct {
			Status string
			Data   struct {
				Result []struct{ Metric map[string]string }
			}
		}
		_, body := get(t, "http://"+address+"/api/v1/query?query="+url.QueryEscape(expression))
		require.NoError(t, json.Unmarshal([]byte(body), &answer), body)
		require.Equal(t, "success", answer.Status, "%s\n%s", expression, body)
		for _, result := range answer.Data.Result {
			series = append(series, result.Metric)
		}
		return series
	}
}
