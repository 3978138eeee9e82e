package telemetry

import (
	"bytes"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

const printParent = `printf %s "$TRACEPARENT"`

// send sends a command in the producer's trace, under the id of its span.
func (p producer) send(session *harness.Session, command string) (id string) {
	session.SendAs(p.span, &events.Exec{Command: events.Command{Line: command}}, p.extensions())
	return p.span
}

func (p producer) run(session *harness.Session, command string) (stdout string) {
	session.Result(p.send(session, command))
	return string(session.Output(p.span, events.Stdout))
}

func suspend(session *harness.Session) { session.OK(session.Send(&events.SessionSuspend{})) }

func TestIngestWakeAndExecutionDescendFromTheProducer(t *testing.T) {
	t.Parallel()
	session := shared.Stack(t).NewSession(t)
	for _, launch := range []string{"cold", "resume"} {
		p := newProducer()
		given := p.run(session, printParent)
		suspend(session)

		ingest, wake, execute := received.child(t, p, "ingest"), received.child(t, p, "wake"), received.child(t, p, "execute")
		assert.Equal(t, execute.traceParent(), given, "the command's spans belong under its execution")
		assert.Equal(t, "lullwake-ingest", ingest.attributes["service.name"])
		assert.Equal(t, launch, wake.attributes["lullwake.launch"])
		assert.Subset(t, execute.attributes, map[string]string{
			"service.name": "lullwake-worker", "lullwake.tenant": "default", "lullwake.session": session.Session,
			"cloudevents.event_id": p.span, "lullwake.outcome": "ok", "process.exit.code": "0",
		})
		assert.Equal(t, "vendor=1", execute.TraceState)
		assert.IsIncreasing(t, []uint64{
			ingest.StartTimeUnixNano, wake.StartTimeUnixNano, wake.EndTimeUnixNano, execute.StartTimeUnixNano, execute.EndTimeUnixNano,
		})

		start := received.await(t, "the task that is linked to the producer", func(s span) bool {
			return s.Name == "task Start" && len(s.Links) == 1 && p.is(s.Links[0].TraceId, s.Links[0].SpanId)
		})
		assert.Empty(t, start.ParentSpanId)
		require.Len(t, execute.Links, 1)
		serve := received.await(t, "the execution's link", func(s span) bool { return bytes.Equal(s.SpanId, execute.Links[0].SpanId) })
		assert.Equal(t, "task Serve", serve.Name)
		assert.Len(t, received.matching(p.owns), 3, "the workflow's spans are in traces of their own")
	}
}

func TestAWakeBelongsToTheEventThatAskedForIt(t *testing.T) {
	t.Parallel()
	session := shared.Stack(t).NewSession(t)
	session.Run("true")
	suspend(session)

	// An event of another type has its result, and has left the queue, before the sandbox is up.
	p := newProducer()
	session.SendRaw(nil, []byte(`{"specversion":"1.0","id":"1","source":"chat","type":"com.example.seen","traceparent":"`+
		p.extensions()["traceparent"]+`"}`))
	later := newProducer()
	later.run(session, "true")
	received.child(t, p, "wake")
	received.child(t, p, "answer")
	received.child(t, later, "execute")
	assert.Empty(t, received.matching(func(s span) bool { return later.owns(s) && s.Name == "wake" }))
}

func TestTheProducerDecidesOnSampling(t *testing.T) {
	t.Parallel()
	session := shared.Stack(t).NewSession(t)
	unsampled, failing := newProducer(), newProducer()
	unsampled.flags = "00"
	assert.Regexp(t, "^00-"+unsampled.trace+"-[0-9a-f]{16}-00$", unsampled.run(session, printParent))

	// Each service sends its spans in order, so these come after any of the first event's.
	failing.run(session, "exit 3")
	received.child(t, failing, "ingest")
	execute := received.child(t, failing, "execute")
	assert.Equal(t, tracepb.Status_STATUS_CODE_ERROR, execute.Status.Code)
	assert.Equal(t, "3", execute.attributes["process.exit.code"])
	assert.Empty(t, received.matching(unsampled.owns))
}

func TestAnExecutionIsOneSpanWithoutTemporalAndAcrossAKilledWorker(t *testing.T) {
	t.Parallel()
	stack := harness.Start(t, harness.OwnTemporal(), harness.WithFlags(harness.Worker, "--heartbeat-timeout=5s"))
	session := stack.NewSession(t)
	session.Run("true")

	stack.Temporal.Freeze()
	alone := newProducer()
	given := alone.run(session, printParent)
	assert.Equal(t, given, received.child(t, alone, "execute").traceParent())
	stack.Temporal.Thaw()

	long, release := newProducer(), filepath.Join(t.TempDir(), "release")
	id := long.send(session, printParent+"; until test -e "+release+"; do sleep 0.05; done")
	session.AwaitOutput(id, "-01")
	stack.Worker.Kill()
	require.NoError(t, os.WriteFile(release, nil, 0o600))
	stack.Worker.Start()
	session.OK(id)
	stack.Worker.Stop()
	executions := received.matching(func(s span) bool { return long.owns(s) && s.Name == "execute" })
	require.Len(t, executions, 1, "a worker sends its spans before it exits")
	assert.Equal(t, string(session.Output(id, events.Stdout)), executions[0].traceParent())
}

func TestDevExportsOverGRPC(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	overGRPC, server := &receiver{}, grpc.NewServer()
	collectorpb.RegisterTraceServiceServer(server, overGRPC)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)

	dir := t.TempDir()
	t.Cleanup(func() { harness.StopRunners(t, filepath.Join(dir, "local")) })
	dev := harness.Launch(t, []string{
		"LULLWAKE_DIR=" + dir, "PATH=" + t.TempDir(), "OTEL_SERVICE_NAME=laptop", "OTEL_RESOURCE_ATTRIBUTES=team=tools",
		"OTEL_EXPORTER_OTLP_PROTOCOL=grpc", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=http://" + listener.Addr().String(),
	}, "lullwake", "dev", "--nats-port=0", "--http-port=0")
	dev.AwaitLog("Lullwake is ready")
	cli := exec.CommandContext(t.Context(), harness.Binary(t, "lullwake"), "exec", "demo", "--", "sh", "-c", printParent)
	cli.Env = append(harness.Environ(), "LULLWAKE_DIR="+dir)
	given, err := cli.Output()
	require.NoError(t, err)

	execute := overGRPC.await(t, "the command", func(s span) bool { return s.traceParent() == string(given) })
	assert.Equal(t, "execute", execute.Name)
	assert.Empty(t, execute.ParentSpanId, "an event with no traceparent begins a trace")
	assert.Subset(t, execute.attributes, map[string]string{"service.name": "laptop", "team": "tools"})
	dev.Stop()
}

func TestAReceiverThatRefusesCostsOnlyAWarning(t *testing.T) {
	t.Parallel()
	refusing := httptest.NewServer(http.NotFoundHandler())
	defer refusing.Close()
	stack := harness.Start(t, harness.Without(harness.Ingest), harness.Without(harness.Worker))
	ingest := harness.Launch(t, []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + refusing.URL, "OTEL_EXPORTER_OTLP_HEADERS=key:" + receiverKey},
		"lullwake-ingest", append(stack.TemporalFlags(), "--nats-url", stack.NATSURL, "--log-level=debug")...)
	stack.Worker.Start()
	assert.Equal(t, "hi\n", newProducer().run(stack.NewSession(t), "echo hi"))
	assert.Contains(t, ingest.AwaitLog("cannot export traces"), "404")
	ingest.Stop()
	assert.NotContains(t, ingest.Log(), receiverKey, "the malformed header is quoted")
	assert.True(t, slices.ContainsFunc(logOf(t, ingest), func(l line) bool {
		return l["library"] == "opentelemetry" && l["level"] == "error"
	}), "the malformed header is not reported")
}

func TestBadSettingsStopAServiceByName(t *testing.T) {
	t.Parallel()
	for _, setting := range []string{
		"OTEL_EXPORTER_OTLP_PROTOCOL=http/json", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=127.0.0.1:4318", "OTEL_TRACES_EXPORTER=zipkin",
		"OTEL_RESOURCE_ATTRIBUTES=team", "LULLWAKE_MONITOR_LISTEN=8425",
	} {
		ingest := harness.Launch(t, []string{setting}, "lullwake-ingest", "--nats-url", unusedAddress(t))
		assert.Equal(t, 2, ingest.AwaitExit(), setting)
		name, _, _ := strings.Cut(setting, "=")
		assert.Contains(t, ingest.Log(), name)
	}
}
