package connections

import (
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/service"
)

func TestEveryServiceWaitsForWhatItNeedsAndSaysSo(t *testing.T) {
	s := newSite(t)
	server := s.Certificates("server", "127.0.0.1")
	front := StartFront(t, servers.Stack(t).TemporalAddress, Rules{Certificates: server})
	front.server.Stop()
	s.set("TEMPORAL_ADDRESS="+front.Address, "TEMPORAL_CA_FILE="+server.CA)

	services := s.launch(allServices...)
	for _, name := range natsUsers {
		assert.Contains(t, services[name].AwaitLog("waiting for NATS"), s.natsAddress)
	}
	s.startNATS("")
	for _, name := range temporalUsers {
		assert.Contains(t, services[name].AwaitLog("waiting for Temporal"), front.Address)
	}
	services["broker"].AwaitLog("waiting for the streams")
	for _, name := range append(temporalUsers, "broker") {
		assert.NotContains(t, services[name].Log(), `"message":"`+service.ReadyMessage+`"`, name)
	}

	front.Restart(Rules{Certificates: server})
	for _, p := range services {
		p.AwaitReady()
	}
	s.requireGatewaySees(s.requireWorks())
}

func TestServicesWaitForTheirCluster(t *testing.T) {
	s := newSite(t)
	var up atomic.Bool
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !up.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(api.Close)
	broker := s.Certificates("broker")
	s.set("PROVIDER=kubernetes", "TEMPORAL_ADDRESS="+FreeAddress(t), "TLS_CERT="+broker.Cert, "TLS_KEY="+broker.Key, "KUBECONFIG="+s.Write("kubeconfig",
		"current-context: c\ncontexts: [{name: c, context: {cluster: c}}]\nclusters: [{name: c, cluster: {server: "+strconv.Quote(api.URL)+"}}]"))
	services := s.launch("worker", "watcher", "broker")
	for _, p := range services {
		assert.Contains(t, p.AwaitLog("waiting for Kubernetes"), api.URL)
	}
	up.Store(true)
	services["worker"].AwaitLog("waiting for NATS")
	services["broker"].AwaitLog("waiting for NATS")
	services["watcher"].AwaitLog("waiting for Temporal")
}

func TestEveryServiceStopsCleanlyWhileItWaits(t *testing.T) {
	s := newSite(t)
	s.set("TEMPORAL_ADDRESS=" + FreeAddress(t))
	for _, p := range s.launch(allServices...) {
		p.AwaitLog("waiting for")
		p.Stop()
	}
}

// Neither server is up at first, so a service that got as far as waiting would never exit.
func TestBadSettingsStopEveryServiceAtOnce(t *testing.T) {
	s := newSite(t)
	s.set("TEMPORAL_ADDRESS=" + FreeAddress(t))
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	badFile := s.Write("bad.yaml", "profiles:\n  default:\n    idleTimout: 1m\n")

	for name, settings := range map[string][]string{
		"ingest":  {"REPLICAS=9", "NATS_URL=http://nats", "TEMPORAL_ADDRESS=temporal", "TEMPORAL_TLS=maybe"},
		"worker":  {"IDLE_TIMEOUT=soon", "PROXY_URL=proxy", "NATS_CREDENTIALS=" + s.Path("absent")},
		"watcher": {"PROVIDER=docker", "LOG_LEVEL=loud", "MONITOR_LISTEN=8425"},
		"gateway": {"RATE=0", "LISTEN=8422", "TLS_KEY=" + s.Path("absent")},
		"broker":  {"LEASE=1h", "RESOLVER=dns", "PROXY_LISTEN=8424"},
	} {
		var variables []string
		for _, setting := range settings {
			variables = append(variables, variableOf(setting))
		}
		s.requireStops(name, settings, 2, variables...)
	}
	for _, name := range []string{"worker", "watcher", "gateway", "broker"} {
		s.requireStops(name, []string{"CONFIG=" + badFile}, 1, badFile, "idleTimout")
		s.requireStops(name, []string{"CONFIG=" + s.Path("absent")}, 1, s.Path("absent"))
	}
	for _, name := range []string{"worker", "watcher"} {
		s.requireStops(name, []string{"PROVIDER=kubernetes", "KUBECONFIG=" + s.Path("absent")}, 1, "kubeconfig")
	}

	s.startNATS("")
	for name, setting := range map[string]string{"ingest": "MONITOR_LISTEN=", "gateway": "LISTEN=", "broker": "PROXY_LISTEN="} {
		s.requireStops(name, []string{setting + taken.Addr().String()}, 1, variableOf(setting), "already in use")
	}
}

func variableOf(setting string) string {
	name, _, _ := strings.Cut(setting, "=")
	return "LULLWAKE_" + name
}
