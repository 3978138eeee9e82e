package telemetry

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

const (
	rulesFile     = "../../../deploy/kustomize/components/monitoring/rules.yaml"
	dashboardFile = "../../../deploy/kustomize/components/monitoring/dashboard.json"
)

func readFile(t *testing.T, path string) []byte {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return content
}

type alert struct {
	Alert, Expr string
	Annotations map[string]string
}

func alerts(t *testing.T) (all []alert) {
	var resource struct {
		Spec struct{ Groups []struct{ Rules []alert } }
	}
	require.NoError(t, yaml.Unmarshal(readFile(t, rulesFile), &resource))
	for _, group := range resource.Spec.Groups {
		all = append(all, group.Rules...)
	}
	require.NotEmpty(t, all)
	return all
}

func panelQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal(readFile(t, dashboardFile), &dashboard))
	for _, panel := range dashboard.Panels {
		require.NotEmpty(t, panel.Targets)
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	require.NotEmpty(t, queries)
	return queries
}

func TestEveryAlertLinksToWhatToDo(t *testing.T) {
	operations := string(readFile(t, "../../../docs/operations.md"))
	for _, a := range alerts(t) {
		assert.True(t, strings.Contains(operations, "# "+a.Alert+"\n"), "docs/operations.md has no section on %s", a.Alert)
		assert.Regexp(t, "/docs/operations.md#"+strings.ToLower(a.Alert)+"$", a.Annotations["runbook_url"])
	}
}

// useEveryMetric does what some series need to exist.
func useEveryMetric(t *testing.T, stack *harness.Stack) {
	session := stack.NewSession(t)
	session.Run("true")
	session.OK(session.Send(&events.SnapshotCreate{}))
}

func TestEveryMetricIsDocumentedAndUsed(t *testing.T) {
	t.Parallel()
	stack := shared.Stack(t)
	useEveryMetric(t, stack)
	manual, uses := string(readFile(t, "../../../docs/telemetry.md")), strings.Join(panelQueries(t), " ")+string(readFile(t, rulesFile))
	exposed := scrape(t, stack.Ingest, stack.Worker, stack.Watcher, stack.Gateway)
	require.Contains(t, exposed, "lullwake_sessions")
	assert.Positive(t, exposed.sum("lullwake_snapshot_stored_bytes", "tenant=default"))
	assert.InDelta(t, 0, exposed.sum("lullwake_audit_fill_ratio", "tenant=default"), 0.5)
	assert.Positive(t, exposed.sum("lullwake_snapshot_moved_bytes_total", "operation=write"))
	for name := range exposed {
		if strings.HasPrefix(name, "lullwake_") {
			assert.True(t, strings.Contains(manual, "`"+name+"`"), "docs/telemetry.md lacks %s", name)
			assert.True(t, strings.Contains(uses, name), "no panel or alert uses %s", name)
		}
	}
}
