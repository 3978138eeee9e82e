package mcp

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

func TestAModelIsToldOfEveryState(t *testing.T) {
	for _, state := range events.States() {
		assert.Contains(t, schemaFor[sessionInfo]().Properties["state"].Description, string(state))
	}
}

func TestOnlyCappedOutputIsCalledOverTheLimit(t *testing.T) {
	for _, c := range []struct {
		result events.Result
		capped bool
	}{
		{events.Result{Outcome: events.OutcomeOK, Capped: true}, true},
		{events.Result{Outcome: events.OutcomeOK, Truncated: new(true)}, true},
		{events.Result{Outcome: events.OutcomeOK, Truncated: new(true), StdoutOmitted: 1}, false},
		{events.Result{Outcome: events.OutcomeLost, Truncated: new(true)}, false},
	} {
		run := transcript{work: &client.Work{}, stdout: &capture{}, stderr: &capture{}, result: &client.Result{Result: c.result}}
		assert.Equal(t, c.capped, strings.Contains(run.report().Note, "operator's limit"), "%+v", c.result)
	}
}
