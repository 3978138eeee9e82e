// Package upgrade shows that real services take over from those of the release, and what they do with
// a format from a later one. It also records the workflow histories that services/worker replays.
package upgrade

import (
	"testing"

	"github.com/lullwake/lullwake/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
