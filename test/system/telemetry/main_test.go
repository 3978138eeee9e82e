package telemetry

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/test/harness"
)

const (
	monitorFlag = "--monitor-listen=127.0.0.1:0"
	// receiverKey is in OTEL_EXPORTER_OTLP_HEADERS, and the receiver takes nothing without it.
	receiverKey = "receiver-key-7c1e"
)

var (
	// received gets the spans of every service that the tests start.
	received = &receiver{}
	shared   = harness.Share(watched(harness.WithGateway(), harness.WithConfig(withSpare))...)
)

const (
	twoTenants = "tenants: {default: {}, acme: {}}"
	// withSpare has the series of spares exist.
	withSpare = "{tenants: {default: {profiles: [default, spared]}, acme: {profiles: default}}, profiles: {default: {}, spared: {spares: 1}}}"
)

func TestMain(m *testing.M) {
	for name, value := range map[string]string{
		"OTEL_EXPORTER_OTLP_ENDPOINT": httptest.NewServer(received).URL,
		"OTEL_EXPORTER_OTLP_HEADERS":  "api-key=" + receiverKey,
		"OTEL_BSP_SCHEDULE_DELAY":     "50",
	} {
		if err := os.Setenv(name, value); err != nil {
			panic(err)
		}
	}
	harness.Main(m)
}

// watched gives every service a monitor and the fullest log.
func watched(options ...harness.Option) []harness.Option {
	for _, service := range []harness.Service{harness.Ingest, harness.Worker, harness.Watcher, harness.Gateway} {
		options = append(options, harness.WithFlags(service, monitorFlag, "--log-level=debug"))
	}
	return options
}

func eventually(t *testing.T, check func(c *assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, harness.Patience, 50*time.Millisecond)
}

// line is one line of a service's log.
type line map[string]any

func logOf(t require.TestingT, p *harness.Process) (lines []line) {
	for text := range strings.Lines(p.Log()) {
		if strings.HasSuffix(text, "\n") {
			var l line
			require.NoError(t, json.Unmarshal([]byte(text), &l), "a line of the log is not JSON: %s", text)
			lines = append(lines, l)
		}
	}
	return lines
}

// monitorOf returns the address at which the process's latest run serves probes and metrics.
func monitorOf(t require.TestingT, p *harness.Process) (address string) {
	for _, l := range logOf(t, p) {
		if l["name"] == "monitor" {
			address, _ = l["address"].(string)
		}
	}
	require.NotEmpty(t, address, "the service has not said where its monitor listens")
	return address
}

func get(t require.TestingT, url string) (status int, body string) {
	response, err := (&http.Client{Timeout: harness.Patience}).Get(url)
	require.NoError(t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(content)
}

// secondIngest starts another replica.
func secondIngest(t *testing.T, stack *harness.Stack) *harness.Process {
	p := harness.Launch(t, nil, "lullwake-ingest", append(stack.TemporalFlags(), "--nats-url", stack.NATSURL, monitorFlag)...)
	p.AwaitReady()
	return p
}
