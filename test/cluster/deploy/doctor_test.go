//go:build cluster

package deploy

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/test/harness"
)

func (s site) doctor(t *testing.T) {
	report, err := s.Pods.Command(t, harness.Binary(t, "lullwake"), "doctor", "--timeout=60s",
		"--nats-url", s.NATSURL, "--temporal-address", s.TemporalAddress).CombinedOutput()
	require.NoError(t, err, "%s", report)
	for _, check := range []string{"deployment lullwake-broker", "rbac broker in the cluster", "rbac worker in " + tenantNamespace, "stream OBJ_LULLWAKE_OBJ_acme", "pollers", "snapshots: a worker wrote", "network " + tenantNamespace + "/lullwake-identity"} {
		require.Contains(t, string(report), "ok    "+check)
	}
	require.Regexp(t, "ok    runner-link "+tenantNamespace+"/lullwake-default.*direct", string(report))
}

func (s site) doctorOnHoles(t *testing.T) {
	finds := func(pattern string) {
		t.Helper()
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			report, _ := s.Pods.Command(t, harness.Binary(t, "lullwake"), "doctor", "kubernetes", "--timeout=2s").CombinedOutput()
			assert.Regexp(c, pattern, string(report))
		}, harness.Patience, 200*time.Millisecond)
	}
	const check = " +network " + tenantNamespace + "/lullwake-default.*"
	patch := func(text string) {
		s.Pods.Kubectl(t, "--namespace", tenantNamespace, "patch", "sandboxtemplate/lullwake-default", "--type=merge", "--patch", text)
	}
	patch(`{"spec":{"networkPolicy":{"egress":[{"to":[{"namespaceSelector":{}}]}]}}}`)
	finds("warn" + check + "can connect to lullwake-gateway")
	s.Pods.Kubectl(t, "label", "namespace", tenantNamespace, "lullwake.dev/calls-nats=true")
	finds("(?i)fail" + check + "can connect to lullwake-gateway, nats")
	s.Pods.Kubectl(t, "label", "namespace", tenantNamespace, "lullwake.dev/calls-nats-")
	patch(`{"spec":{"networkPolicy":{"egress":[]}}}`)

	s.Pods.Kubectl(t, "--namespace", harness.ServiceNamespace, "delete", "networkpolicy/lullwake-to-runners")
	finds("warn +runner-link " + tenantNamespace + "/lullwake-default.*through pods/exec")
	s.Pods.Apply(t)
}
