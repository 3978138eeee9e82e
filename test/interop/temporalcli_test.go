//go:build interop

package interop

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lullwake/lullwake/test/harness"
	"github.com/lullwake/lullwake/test/system/connections"
)

func TestThePrintedCommandSetsUpTemporal(t *testing.T) {
	t.Parallel()
	stack := harness.Start(t, harness.Without(harness.Ingest), harness.Without(harness.Worker), harness.Without(harness.Watcher))
	files := connections.NewFiles(t)
	server, client := files.Certificates("my $HOME; (old)", "temporal.test"), files.Certificates("client")
	front := connections.StartFront(t, stack.TemporalAddress, connections.Rules{Certificates: server, ClientCA: client.CA, APIKey: "hunter2", Operator: true})
	ingest := func(namespace string) *harness.Process {
		return harness.Launch(t, nil, "lullwake-ingest", "--nats-url", stack.NATSURL, "--temporal-address", front.Address,
			"--temporal-namespace", namespace, "--temporal-server-name", "temporal.test", "--temporal-ca-file", server.CA,
			"--temporal-cert-file", client.Cert, "--temporal-key-file", client.Key, "--temporal-api-key-file", files.Write("key", "hunter2\n"))
	}

	fresh := ingest("fresh")
	connections.RunFix(t, fresh.AwaitLog("lacks the namespace fresh"))
	fresh.AwaitReady()
	assert.NotContains(t, fresh.Log(), "hunter2")

	connections.RunTemporalCLI(t, fmt.Sprintf("temporal operator namespace create %[1]s && temporal operator search-attribute create %[1]s --name LullwakeTenant --type Keyword",
		"--namespace half --address "+stack.TemporalAddress))
	half := ingest("half")
	connections.RunFix(t, half.AwaitLog("lacks the Keyword search attribute LullwakeState in the namespace half"))
	half.AwaitReady()
}
