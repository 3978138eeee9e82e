package mcp

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lullwake/lullwake/pkg/events"
)

func TestAModelIsToldOfEveryState(t *testing.T) {
	for _, state := range events.States() {
		assert.Contains(t, schemaFor[sessionInfo]().Properties["state"].Description, string(state))
	}
}
