//go:build cluster

package sessions

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// busyboxAgent replies with a line for each of its starts, and the policy that came with the turn.
const busyboxAgent = `echo start >> starts
mkdir -p /tmp/www/cgi-bin
cat > /tmp/www/cgi-bin/turn <<'END'
#!/bin/sh
head -c $CONTENT_LENGTH > /dev/null
printf 'Content-Type: text/plain\r\n\r\n'
cat $HOME/starts
echo $HTTP_LULLWAKE_POLICY
END
chmod +x /tmp/www/cgi-bin/turn
exec httpd -f -h /tmp/www -p 127.0.0.1:$PORT`

func TestAPooledSandboxHasItsHarnessRunning(t *testing.T) {
	t.Parallel()
	ns := harness.DefaultNamespace(t)
	pool := ns.NewPool(1, func(template *harness.Template) {
		container := harness.SandboxContainer(template)
		container.Env = append(container.Env, corev1.EnvVar{Name: "LULLWAKE_HARNESS", Value: busyboxAgent})
		// So a ready member shows that the harness listened before any session came.
		container.StartupProbe = &corev1.Probe{
			PeriodSeconds: 1, TimeoutSeconds: 10, FailureThreshold: 90,
			ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"sh", "-c", "netstat -ltn | grep 127.0.0.1:4096"}}},
		}
	})
	p := addPoolTenant(t, ns, "{pool: "+pool+", harness: {kind: http, path: /cgi-bin/turn}, tools: {ports: deny}}").session()
	member := ns.AwaitMembers(pool, 1)[0]

	const policy = `{\"ports\":{\"off\":true}}\n"`
	require.JSONEq(t, `"start\n`+policy, string(p.OK(p.prompt("hello")).Reply))
	require.Equal(t, member, p.firstLaunch().Sandbox)
	p.OK(p.Send(&events.SessionSuspend{}))
	require.JSONEq(t, `"start\nstart\n`+policy, string(p.OK(p.prompt("again")).Reply))
}
