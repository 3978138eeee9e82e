//go:build !cluster

// Package upgrade records the workflow histories that services/worker replays, and shows what
// real services do with a format from a later release.
package upgrade

import (
	"testing"

	"github.com/lullwake/lullwake/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
