package local

import (
	"testing"

	"github.com/lullwake/lullwake/internal/testkit/fixture"
)

func TestStoredFormats(t *testing.T) {
	fixture.JSON[state](t, stateVersion, "state")
}
