package doctor

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	taskqueuepb "go.temporal.io/api/taskqueue/v1"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/types/known/timestamppb"
)

func read(t *testing.T, path string) string {
	text, err := os.ReadFile("../../" + path)
	require.NoError(t, err)
	return string(text)
}

func TestTheNeedsAreTheShippedRoles(t *testing.T) {
	shipped := map[string][]need{}
	for document := range strings.SplitSeq(read(t, "deploy/kustomize/tenant/roles.yaml"), "\n---\n") {
		var role struct {
			Metadata struct{ Name string }
			Rules    []struct {
				Groups           []string `yaml:"apiGroups"`
				Resources, Verbs []string
			}
		}
		require.NoError(t, yaml.Unmarshal([]byte(document), &role))
		service := strings.TrimPrefix(role.Metadata.Name, "lullwake-")
		for _, rule := range role.Rules {
			for _, resource := range rule.Resources {
				shipped[service] = append(shipped[service], need{strings.Join(rule.Groups, ","), resource, strings.Join(rule.Verbs, " ")})
			}
		}
	}
	called := maps.Clone(needs)
	called["worker"] = append(slices.Clone(needs["worker"]), resizeNeed)
	assert.Equal(t, shipped, called)
}

func TestTheAgentSandboxToInstallIsThatOfTheModule(t *testing.T) {
	assert.Contains(t, read(t, "go.mod"), "sigs.k8s.io/agent-sandbox "+agentSandboxVersion+"\n")
}

func TestAWorkerThatTemporalOnlyRemembersDoesNotCount(t *testing.T) {
	seen := func(ago time.Duration) *taskqueuepb.PollerInfo {
		return &taskqueuepb.PollerInfo{LastAccessTime: timestamppb.New(time.Now().Add(-ago))}
	}
	assert.Equal(t, 1, recent([]*taskqueuepb.PollerInfo{seen(time.Minute), seen(4 * time.Minute)}))
}
