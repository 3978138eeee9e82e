//go:build interop

package packages

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/lullwake/lullwake/test/harness"
)

const workflowFile = ".github/workflows/ci.yaml"

func TestActionlintPassesTheWorkflow(t *testing.T) {
	t.Parallel()
	actionlint := harness.CondaProgram(t, "actionlint", "actionlint=1.7.12")
	shellcheck := harness.CondaProgram(t, "shellcheck", "shellcheck=0.11.0")
	run(t, command(t, root, actionlint, "-shellcheck", shellcheck, workflowFile))
}

func TestTheWorkflowCallsTheTargetsOfCI(t *testing.T) {
	t.Parallel()
	var workflow struct {
		On   struct{ Schedule []any }
		Jobs map[string]struct {
			Needs []string
			Env   map[string]string
			Steps []struct{ Run string }
		}
	}
	require.NoError(t, yaml.Unmarshal([]byte(read(t, root, workflowFile)), &workflow))
	check := workflow.Jobs["check"]
	assert.Contains(t, check.Steps[len(check.Steps)-1].Run, `.ci/run ${TARGETS:+"$TARGETS"}`)
	assert.Regexp(t, `'schedule'.*'tag'\) && 'check-all' \|\| ''`, check.Env["TARGETS"])
	assert.NotEmpty(t, workflow.On.Schedule)

	var released []string
	for _, step := range workflow.Jobs["release"].Steps {
		if words := strings.Fields(step.Run); len(words) > 1 && words[0] == "make" {
			run(t, command(t, root, "make", "--dry-run", words[1]))
			released = append(released, words[1])
		}
	}
	assert.ElementsMatch(t, []string{"dist", "dist-python", "dist-typescript", "images"}, released)
	assert.Contains(t, workflow.Jobs["release"].Needs, "check")
}
