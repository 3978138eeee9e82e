package tunnel

import (
	"testing"

	"github.com/lullwake/lullwake/internal/testkit/fixture"
)

func TestStoredFormats(t *testing.T) {
	fixture.JSON[Request](t, Version, "request")
}
