package connections

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/lullwake/lullwake/test/harness"
)

func (s *site) startFront(rules Rules) *Front {
	s.startNATS("")
	front := StartFront(s, servers.Stack(s).TemporalAddress, rules)
	s.set("TEMPORAL_ADDRESS=" + front.Address)
	return front
}

func (s *site) requireTemporalRefuses(mistakes ...mistake) {
	s.Helper()
	for i, m := range mistakes {
		assert.NotContains(s, s.requireStops(temporalUsers[i%len(temporalUsers)], m.settings, 1, m.says...), "hunter")
	}
}

func TestAnAPIKeyForTemporalIsFollowedAsItRotates(t *testing.T) {
	s := newSite(t)
	server := s.Certificates("server", "127.0.0.1")
	front := s.startFront(Rules{Certificates: server, APIKey: "hunter1"})
	s.set("TEMPORAL_CA_FILE="+server.CA, "TEMPORAL_API_KEY_FILE="+s.Write("key", "hunter1\n"))
	services := s.start(temporalUsers...)
	s.requireWorks()

	s.Write("key", "hunter2\n")
	front.SetAPIKey("hunter2")
	s.requireWorks()
	for _, service := range services {
		assert.NotContains(t, service.Log(), "hunter")
	}

	s.requireTemporalRefuses(
		wrong("refused the credentials", "--temporal-api-key-file", "TEMPORAL_API_KEY_FILE="+s.Write("old", "hunter1")),
		wrong("refused the credentials", "--temporal-api-key-file", "TEMPORAL_API_KEY_FILE="),
		wrong("is not trusted", "--temporal-ca-file", "TEMPORAL_CA_FILE="),
		wrong("does not offer TLS", "--temporal-address", "TEMPORAL_ADDRESS="+servers.Stack(t).TemporalAddress),
	)
}

func TestCertificatesForTemporalAreFollowedAsTheyRotate(t *testing.T) {
	s := newSite(t)
	issue := func() Rules {
		server, client := s.Certificates("server", "temporal.test"), s.Certificates("client")
		s.set("TEMPORAL_CA_FILE="+server.CA, "TEMPORAL_CERT_FILE="+client.Cert, "TEMPORAL_KEY_FILE="+client.Key, "TEMPORAL_SERVER_NAME=temporal.test")
		return Rules{Certificates: server, ClientCA: client.CA}
	}
	front := s.startFront(issue())
	s.start(temporalUsers...)
	s.requireWorks()
	front.Restart(issue())
	s.requireWorks()

	other := s.Certificates("other")
	s.requireTemporalRefuses(
		wrong("client certificate", "--temporal-cert-file", "TEMPORAL_CERT_FILE="+other.Cert, "TEMPORAL_KEY_FILE="+other.Key),
		wrong("client certificate", "--temporal-cert-file", "TEMPORAL_CERT_FILE=", "TEMPORAL_KEY_FILE="),
		wrong("is not trusted", "--temporal-server-name", "TEMPORAL_SERVER_NAME=other.test"),
		wrong("is not trusted", "--temporal-ca-file", "TEMPORAL_CA_FILE="+other.CA),
	)
}

func TestAServiceWithoutTLSSaysThatTemporalMayWantIt(t *testing.T) {
	s := newSite(t)
	server := s.Certificates("server", "127.0.0.1")
	s.startFront(Rules{Certificates: server})
	assert.Contains(t, s.launch("watcher")["watcher"].AwaitLog("hung up"), "--temporal-tls")

	s.set("TEMPORAL_TLS=true")
	s.requireStops("watcher", nil, 1, "is not trusted")
}

// That the command works is tested in test/interop, which has the temporal CLI.
func TestServicesNameWhatTemporalLacksAndCreateNothing(t *testing.T) {
	s := newSite(t)
	server, namespace := s.Certificates("server", "127.0.0.1"), harness.UniqueName()
	front := s.startFront(Rules{Certificates: server})
	s.set("TEMPORAL_CA_FILE="+server.CA, "TEMPORAL_NAMESPACE="+namespace)
	services := s.launch(temporalUsers...)
	for _, service := range services {
		assert.Contains(t, service.AwaitLog("lacks the namespace "+namespace), "temporal operator namespace create --address "+front.Address)
	}

	_, err := servers.Stack(t).TemporalClient.WorkflowService().RegisterNamespace(s.ctx,
		&workflowservice.RegisterNamespaceRequest{Namespace: namespace, WorkflowExecutionRetentionPeriod: durationpb.New(24 * time.Hour)})
	require.NoError(t, err)
	for _, service := range services {
		line := service.AwaitLog("lacks the Keyword search attributes LullwakeTenant and LullwakeState")
		assert.Contains(t, line, "--name LullwakeTenant --type Keyword --name LullwakeState --type Keyword")
		assert.NotContains(t, line, "namespace create")
	}
	for _, method := range front.Methods() {
		assert.Regexp(t, `WorkflowService/(Get|Describe|List)`, method)
	}
}
