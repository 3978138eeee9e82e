//go:build cluster

package deploy

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/test/harness"
)

func (s site) doctor(t *testing.T) {
	report, err := s.Pods.Command(t, harness.Binary(t, "lullwake"), "doctor", "--timeout=60s",
		"--nats-url", s.NATSURL, "--temporal-address", s.TemporalAddress).CombinedOutput()
	require.NoError(t, err, "%s", report)
	for _, check := range []string{"deployment lullwake-broker", "rbac broker in the cluster", "rbac worker in " + tenantNamespace, "stream OBJ_LULLWAKE_OBJ_acme", "pollers"} {
		require.Contains(t, string(report), "ok    "+check)
	}
}
