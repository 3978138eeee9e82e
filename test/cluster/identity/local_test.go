//go:build !cluster

package identity

import (
	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/test/harness"
	"github.com/lullwake/lullwake/test/harness/cluster"
)

// fetch prints the page at a URL.
const fetch = "curl -qfsS "

// place is empty: local sandboxes share the test's network.
type place struct{}

func (r *rig) prepareCluster() (namespace string) {
	harness.DebianProgram(r.t, "curl", "curl")
	r.place = &place{}
	return catalog.DefaultNamespace
}

func (s *session) network() cluster.Network { return "" }
