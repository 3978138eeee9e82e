//go:build interop

package interop

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

func TestTheTypeScriptMCPClient(t *testing.T) {
	t.Parallel()
	stack := shared.Stack(t)
	for transport, server := range map[string]map[string]any{
		"stdio": {"command": harness.Binary(t, "lullwake"), "args": []string{"mcp", "--nats-url", stack.NATSURL}},
		"http":  {"url": stack.HTTPURL + "/mcp", "token": stack.Token},
	} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			session := stack.NewSession(t)
			server["session"] = session.Session
			argument, err := json.Marshal(server)
			require.NoError(t, err)
			run(t, node(t, "mcp.js", string(argument)))

			cancelled := 0
			for _, answer := range session.Answers() {
				if answer.Result != nil && answer.Result.Outcome == events.OutcomeCancelled {
					cancelled++
				}
			}
			assert.Equal(t, 2, cancelled, "one by the cancel tool, one by cancelling its call")
		})
	}
}
