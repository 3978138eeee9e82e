package sessions

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

func TestResourcesAreRejectedWhereNothingBoundsThem(t *testing.T) {
	if harness.OnKubernetes {
		t.Skip("a pod can have them")
	}
	p := onShared(t)
	opening := p.Send(&events.SessionOpen{Profile: "limited", Resources: &events.Resources{Memory: "1Gi"}})
	result := p.requireResult(opening, events.OutcomeRejected, events.ReasonUnsupported)
	require.Contains(t, result.Message, "only the Kubernetes provider")
	p.Run("true")
}
