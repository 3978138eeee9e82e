//go:build !cluster

package cli_test

import (
	"fmt"
	"regexp"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/lullwake/lullwake/internal/dev/ports"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
	"github.com/lullwake/lullwake/test/harness/natscluster"
)

// everything describes what NATS and Temporal hold.
func everything(t *testing.T, stack *harness.Stack) map[string]any {
	all, js := map[string]any{}, jetStream(t, stack.Conn)
	streams := js.ListStreams(t.Context())
	for info := range streams.Info() {
		all[info.Config.Name] = []any{info.Config, info.State}
	}
	require.NoError(t, streams.Err())
	namespaces, err := stack.TemporalClient.WorkflowService().ListNamespaces(t.Context(), &workflowservice.ListNamespacesRequest{})
	require.NoError(t, err)
	all["namespaces"] = len(namespaces.Namespaces)
	workflows, err := stack.TemporalClient.CountWorkflow(t.Context(), &workflowservice.CountWorkflowExecutionsRequest{})
	require.NoError(t, err)
	all["workflows"] = workflows.Count
	return all
}

func editStream(t *testing.T, js jetstream.JetStream, name string, edit func(*jetstream.StreamConfig)) {
	stream, err := js.Stream(t.Context(), name)
	require.NoError(t, err)
	config := stream.CachedInfo().Config
	edit(&config)
	_, err = js.UpdateStream(t.Context(), config)
	require.NoError(t, err)
}

func TestDoctorFindsWhatIsBrokenAndItsFixesWork(t *testing.T) {
	t.Parallel()
	stack := harness.Start(t, harness.OwnNATS(), harness.OwnTemporal(), harness.Without(harness.Worker), harness.WithFlags(harness.Worker, "--reap-interval=0"))
	u, js, ctx := operatorOf(t, stack), jetStream(t, stack.Conn), t.Context()
	all := patient{u, []string{"--provider=local", "--temporal-address", stack.TemporalAddress}}
	onNATS, onTemporal := all.with("nats"), all.with("temporal")

	onNATS.finds(`ok nats consumer LULLWAKE_IN`, `ok nats consumer LULLWAKE_CTL`) // Ingest is ready before it has made them.
	before := everything(t, stack)
	all.finds(
		`fail temporal pollers lullwake: no worker .*\|.* Start lullwake-worker`,
		`fail nats stream OBJ_LULLWAKE_OBJ_default: it does not exist .*\| Start or restart lullwake-worker`)
	onTemporal.with("--temporal-namespace=absent").finds(`fail temporal namespace absent: .*\| temporal operator namespace create .*--namespace absent`)
	assert.Equal(t, before, everything(t, stack), "doctor makes nothing that is missing")

	stack.Worker.Start()
	before = everything(t, stack)
	assert.Contains(t, all.isWell(), "1 worker has polled")
	assert.Regexp(t, `(?s)\nnats\n  ok    connection: .*\ntemporal\n.*\n22 ok, 1 to look into, 0 failed.\n$`,
		u.command(append([]string{"doctor", "--timeout=60s"}, all.args...)...).ok())
	assert.Equal(t, before, everything(t, stack), "doctor changes nothing")

	onTemporal.with("--task-queue=other").finds(`fail temporal pollers other: .*\| Check that --task-queue`)
	_, err := stack.TemporalClient.WorkflowService().RegisterNamespace(ctx, &workflowservice.RegisterNamespaceRequest{
		Namespace: "bare", WorkflowExecutionRetentionPeriod: durationpb.New(24 * time.Hour),
	})
	require.NoError(t, err)
	onTemporal.with("--temporal-namespace=bare").finds(
		`fail temporal namespace bare: .*LullwakeState.*\| temporal operator search-attribute create .*--name LullwakeTenant --type Keyword`)
	onNATS.with("--config", u.file("bad.yaml", "profiles: {a: {pol: b}}")).finds(`fail config profiles .*line 1.*\| Correct`)

	_, err = js.PauseConsumer(ctx, store.ControlStream, "ingest", time.Now().Add(time.Hour))
	require.NoError(t, err)
	onNATS.finds(`fail nats consumer LULLWAKE_CTL: .*paused \| nats consumer resume LULLWAKE_CTL ingest`)
	_, err = js.ResumeConsumer(ctx, store.ControlStream, "ingest")
	require.NoError(t, err)

	stack.Ingest.Stop()
	require.NoError(t, js.DeleteConsumer(ctx, store.ControlStream, "ingest"))
	require.NoError(t, js.DeleteKeyValue(ctx, "LULLWAKE_QUOTA"))
	require.NoError(t, js.DeleteKeyValue(ctx, "LULLWAKE_IDENTITY"))
	_, err = js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: "LULLWAKE_IDENTITY", Storage: jetstream.MemoryStorage})
	require.NoError(t, err)
	editStream(t, js, events.InStream, func(c *jetstream.StreamConfig) { c.MaxAge, c.MaxMsgs = time.Hour, 5 })
	onNATS.finds(
		`fail nats stream LULLWAKE_IN: its age limit of 1h.*limited to 5 messages \| Start or restart lullwake-ingest`,
		`fail nats consumer LULLWAKE_IN: no ingest is reading it.*\| Start lullwake-ingest`,
		`fail nats consumer LULLWAKE_CTL: .*does not exist \| Start or restart lullwake-ingest`,
		`fail nats stream KV_LULLWAKE_QUOTA: it does not exist.*\| Start or restart lullwake-ingest`,
		`fail nats stream KV_LULLWAKE_IDENTITY: .*of files.*\|.* nats stream rm KV_LULLWAKE_IDENTITY`,
		`fail nats requests: .*\| Start lullwake-ingest`)
	require.NoError(t, js.DeleteStream(ctx, "KV_LULLWAKE_IDENTITY"))
	stack.Ingest.Start()
	all.isWell()

	session := stack.NewSession(t)
	session.SendRaw(nil, make([]byte, 10_000))
	onNATS.finds(`warn nats dead-letters: 1 message .*\|.* lullwake dead ls`)
	editStream(t, js, events.DeadStream, func(c *jetstream.StreamConfig) { c.MaxBytes = 11_000 })
	onNATS.finds(`warn nats stream LULLWAKE_DEAD: it has used .*\| Raise ingest's --storage`)
	editStream(t, js, store.AuditStream(session.Tenant), func(c *jetstream.StreamConfig) { c.MaxBytes = 13_000 })
	_, err = js.Publish(ctx, "lullwake.sys.audit."+session.Tenant+".filler", make([]byte, 10_000))
	require.NoError(t, err)
	onNATS.finds(`warn nats stream LULLWAKE_AUDIT_default: it has used .*new work is rejected \| Raise .*--audit-retention`)
	editStream(t, js, events.OutStream, func(c *jetstream.StreamConfig) { c.MaxBytes = -1 })
	onNATS.finds(`warn nats stream LULLWAKE_OUT: it has no cap.*\|.* restart lullwake-ingest`)

	stack.Temporal.Kill()
	session.Exec("true")
	all.finds(`fail temporal connection: .*\| Check that Temporal is up`, `fail nats consumer LULLWAKE_IN: ingest holds 1 event .*\| Fix Temporal`)
	stack.NATS.Kill()
	report := onNATS.finds(`fail nats connection: .*\| Check that the server is up`)
	assert.NotContains(t, report, regexp.MustCompile(`:(\w+)@`).FindStringSubmatch(stack.NATSURL)[1], "the password")
}

// ownNATS starts a server with a configuration, and returns its address.
func ownNATS(u *user, config string) string {
	server := harness.Launch(u, nil, "nats-server", "--addr=127.0.0.1", "--port=-1", "--config", u.file("nats.conf", config))
	server.AwaitReady()
	return regexp.MustCompile(`127.0.0.1:\d+`).FindString(server.AwaitLog("Listening for client connections"))
}

func setUp(t *testing.T, url string, replicas int) *nats.Conn {
	conn, err := nats.Connect(url)
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	settings := store.DefaultSettings()
	settings.Replicas = replicas
	streams, err := store.Setup(t.Context(), conn, settings)
	require.NoError(t, err)
	log, err := streams.Log(t.Context(), false)
	require.NoError(t, err)
	_, err = log.Consumer(t.Context())
	require.NoError(t, err)
	return conn
}

func TestDoctorNeedsOnlyToReadNATSAndATenantMayNot(t *testing.T) {
	t.Parallel()
	u := operatorOf(t, &harness.Stack{})
	address := ownNATS(u, fmt.Sprintf(`
jetstream {store_dir: %q}
accounts {
  plain: {users: [{user: plain, password: pw}]}
  main: {jetstream: {max_file: 20000000, max_mem: 0}, users: [
    {user: services, password: pw}
    {user: reader, password: pw, permissions: {publish: ["$JS.API.INFO", "$JS.API.*.INFO.>", "lullwake.api.*.status.*", "lullwake.sys.trial"]}}
    {user: tenant, password: pw, permissions: {publish: "lullwake.in.acme.*", subscribe: "_INBOX_acme.>"}}
  ]}
}`, t.TempDir()))
	url := func(user string) string { return "nats://" + user + ":pw@" + address }
	as := func(user string) patient { return patient{u, []string{"nats", "--nats-url", url(user)}} }

	assert.Contains(t, u.command("dead", "ls", "--nats-url", url("services")).fails(1), "has no stream LULLWAKE_DEAD")
	js := jetStream(t, setUp(t, url("services"), 1))
	_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "neighbour"})
	require.NoError(t, err)
	for range 19 {
		_, err = js.Publish(t.Context(), "neighbour", make([]byte, 1_000_000))
		require.NoError(t, err)
	}
	report := as("reader").finds(`warn nats jetstream: .* of its 20000000 bytes.*\| Raise`, `ok nats stream KV_LULLWAKE_LEDGER`, `fail nats requests`)
	assert.NotContains(t, report, "Violation")

	as("plain").finds(`fail nats jetstream: JetStream is off.*\|.* jetstream: enabled`)
	as("nobody").finds(`fail nats connection: .*refused the credentials.*--nats-url`)
	as("tenant").finds(`fail nats connection: .*Permissions Violation.*\| Use an operator's`)
	assert.Contains(t, u.command("dead", "ls", "--nats-url", url("tenant")).fails(1), "Use an operator's")
}

func TestDoctorSaysWhetherNATSSyncs(t *testing.T) {
	t.Parallel()
	u := operatorOf(t, &harness.Stack{})
	block, err := ports.Reserve(0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = block.Close() })
	start := func(port int, interval string) (p patient, monitor string) {
		monitor = ports.Address(block.Port(port))
		address := ownNATS(u, fmt.Sprintf("server_name: n\nhttp: %q\njetstream {store_dir: %q, sync_interval: %q}", monitor, t.TempDir(), interval))
		return patient{u, []string{"nats", "--nats-url", address}}, "--nats-monitor-url=http://" + monitor
	}
	lax, laxMonitor := start(0, "2m")
	strict, strictMonitor := start(1, "always")
	lax.finds(`warn nats fsync: it is not known .*\|.*--nats-monitor-url`)
	lax.with(laxMonitor).finds(`warn nats fsync n: it syncs only every 2m.*\|.*sync_interval: always`)
	lax.with(strictMonitor).finds(`fail nats fsync n: .*another NATS`)
	strict.with(strictMonitor).finds(`ok nats fsync n: `)
}

func TestDoctorOnANATSCluster(t *testing.T) {
	t.Parallel()
	cluster, err := natscluster.Start(t.Context(), natscluster.Config{Binary: harness.Binary(t, "nats-server"), Dir: t.TempDir()})
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	p := patient{operatorOf(t, &harness.Stack{NATSURL: cluster.URL()}), []string{"nats"}}
	setUp(t, cluster.URL(), 1)
	p.finds(`warn nats stream LULLWAKE_OUT: it has 1 copy in a cluster.*\| Give ingest --replicas 3`)
	setUp(t, cluster.URL(), 3)
	p.finds(`ok nats stream LULLWAKE_OUT: 0 messages, 3 copies`)
	setUp(t, cluster.URL(), store.DefaultSettings().Replicas)
	p.finds(`ok nats stream LULLWAKE_OUT: 0 messages, 3 copies`)
	cluster.Nodes[0].Kill()
	p.finds(`warn nats stream LULLWAKE_OUT: its copy is offline on ` + cluster.Nodes[0].Name + ` \| Bring back`)
}

func TestDoctorPassesNothingThatItCouldNotCheck(t *testing.T) {
	t.Parallel()
	u := operatorOf(t, &harness.Stack{})
	patient{u, nil}.finds(
		`fail kubernetes connection: found no Kubernetes cluster.*\|.* lullwake dev`,
		`fail nats connection: not checked.*\|.* kubectl -n lullwake port-forward service/nats 4222`,
		`fail temporal connection: not checked.*\|.* kubectl -n lullwake port-forward service/temporal 7233`)
	assert.Contains(t, u.command("doctor", "--dir", u.dir).fails(1), "no lullwake dev is running")
	assert.Contains(t, u.command("doctor", "--temporal-ca-file=absent").fails(1), "--temporal-ca-file")
	assert.Contains(t, u.command("doctor", "etcd").fails(2), `"etcd"`)
}
