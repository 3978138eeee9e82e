//go:build cluster

package prod

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"net"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
	"github.com/lullwake/lullwake/test/harness/cluster"
	"github.com/lullwake/lullwake/test/harness/natscluster"
	"github.com/lullwake/lullwake/test/system/connections"
)

type installation struct {
	nats     *natscluster.Cluster
	temporal outsideTemporal
	conn     *nats.Conn
	client   *client.Client
}

// install runs the overlay's Deployments as processes. Of their settings it changes only addresses.
func install(ctx context.Context, t *testing.T) (i installation) {
	rest := harness.Cluster(t)
	node, err := cluster.FindNode(rest.Host)
	if err != nil {
		t.Skipf("the broker has to run in the network of the cluster that make cluster-up starts: %v", err)
	}
	o, ns, files := render(t), harness.NewNamespace(t), connections.NewFiles(t)
	t.Cleanup(func() { harness.DeleteClaims(t, rest, ns.Name) })

	servers, operator := files.Certificates("servers", "127.0.0.1"), files.NewOperator()
	i.nats, err = natscluster.Start(ctx, natscluster.Config{
		Binary: harness.Binary(t, "nats-server"), Dir: files.Path("nats"),
		Extra: operator.Config + fmt.Sprintf("tls { cert_file: %q, key_file: %q, timeout: 30 }", servers.Cert, servers.Key),
	})
	require.NoError(t, err)
	t.Cleanup(i.nats.Close)
	i.temporal = startTemporal(t, files, servers)

	credentials := operator.Credentials("etc/lullwake/nats/nats.creds")
	files.Certificates("etc/lullwake/broker", cluster.NodeIP)
	files.Write("etc/lullwake/keys/secret", rand.Text()+rand.Text())
	files.Write("etc/lullwake/gateway/signing-secret", rand.Text()+rand.Text())
	var profiles map[string]map[string]map[string]any
	require.NoError(t, yaml.Unmarshal([]byte(get[corev1.ConfigMap](o, "ConfigMap/lullwake-profiles").Data["profiles.yaml"]), &profiles))
	profiles["tenants"][catalog.DefaultName]["namespace"] = ns.Name
	text, err := yaml.Marshal(profiles)
	require.NoError(t, err)
	files.Write("etc/lullwake/config/profiles.yaml", string(text))
	o.installPool(ns, profiles["profiles"][catalog.DefaultName]["pool"].(string))

	natsURL := strings.ReplaceAll(i.nats.URL(), "nats://", "tls://")
	here := map[string]string{
		"LULLWAKE_NATS_URL": natsURL, "LULLWAKE_TEMPORAL_ADDRESS": i.temporal.address, "LULLWAKE_MONITOR_LISTEN": "127.0.0.1:0",
		"LULLWAKE_INSTALLATION": ns.Name, "KUBECONFIG": harness.Kubeconfig(t), "SSL_CERT_FILE": servers.CA,
	}
	api, err := url.Parse(rest.Host)
	require.NoError(t, err)
	bringIn(t, node.Network(), api.Host, i.nats.Nodes[0].Address, i.nats.Nodes[1].Address, i.nats.Nodes[2].Address)

	var services []*harness.Process
	for _, name := range []string{"ingest", "worker", "watcher", "gateway", "broker"} {
		deployment := get[appsv1.Deployment](o, "Deployment/lullwake-"+name)
		settings, replicas := o.environment(deployment, files.Path("")), *deployment.Spec.Replicas
		maps.Copy(settings, here)
		var network cluster.Network
		switch name {
		case "gateway":
			settings["LULLWAKE_LISTEN"] = "127.0.0.1:0"
		case "broker":
			network, replicas = node.Network(), 1
		}
		var env []string
		for name, value := range settings {
			env = append(env, name+"="+value)
		}
		for range replicas {
			require.NoError(t, network.Inside(func() error {
				services = append(services, harness.Launch(t, env, deployment.Name))
				return nil
			}))
		}
	}
	connections.RunFix(t, services[0].AwaitLog("lacks the namespace"), "SSL_CERT_FILE="+servers.CA)
	for _, service := range services {
		service.AwaitReady()
	}

	options := []nats.Option{nats.UserCredentials(credentials), nats.RootCAs(servers.CA), nats.Timeout(harness.Patience)}
	i.conn, err = nats.Connect(natsURL, options...)
	require.NoError(t, err)
	t.Cleanup(i.conn.Close)
	i.client, err = client.Connect(natsURL, catalog.DefaultName, client.WithNATSOptions(options...))
	require.NoError(t, err)
	t.Cleanup(i.client.Close)
	return i
}

// bringIn makes addresses on this machine's loopback mean the same in another network.
func bringIn(t *testing.T, network cluster.Network, addresses ...string) {
	for _, address := range addresses {
		var listener net.Listener
		require.NoError(t, network.Inside(func() (err error) {
			listener, err = net.Listen("tcp", address)
			return err
		}))
		t.Cleanup(func() { _ = listener.Close() })
		go func() { _ = cluster.Network("").Relay(listener, address) }() // It returns at Close.
	}
}

func TestProdKeepsThreeCopiesAndSurvivesTheLossOfOne(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 6*harness.Patience)
	defer cancel()
	i := install(ctx, t)
	session := i.client.Session("survivor")
	ok := func(result client.Result, err error) client.Result {
		t.Helper()
		require.NoError(t, err)
		require.NoError(t, result.Err())
		return result
	}

	ok(session.Run(ctx, "echo before > log"))
	streams, err := store.Open(ctx, i.conn)
	require.NoError(t, err)
	epoch, err := streams.Identity(ctx, session.Address())
	require.NoError(t, err)
	require.True(t, epoch.Live(time.Now()), "the pod has an identity")
	i.requireThreeCopies(ctx, t)

	// The node goes while one command runs and another is queued.
	running, err := session.Start(ctx, &events.Exec{Command: events.Command{Line: "echo running | tee -a log; sleep 3; echo done"}})
	require.NoError(t, err)
	queued, err := session.Start(ctx, &events.Exec{Command: events.Command{Line: "echo queued >> log"}})
	require.NoError(t, err)
	leader, err := i.nats.Leader(ctx, events.InStream)
	require.NoError(t, err)
	var output bytes.Buffer
	ok(running.Stream(ctx, client.Output{Stdout: io.MultiWriter(&output, onWrite(leader.Kill))}))
	assert.Equal(t, "running\ndone\n", output.String())
	ok(queued.Wait(ctx))

	// A wake needs ingest, Temporal, the broker and every bucket.
	ok(session.Do(ctx, &events.SessionSuspend{}))
	assert.Equal(t, "before\nrunning\nqueued\n", *ok(session.Run(ctx, "cat log")).Stdout)
	content := []byte(strings.Repeat(rand.Text(), 30_000))
	require.NoError(t, session.WriteFile(ctx, events.FileWrite{Path: "large"}, bytes.NewReader(content)))
	file, err := session.ReadFile(ctx, events.FileRead{Path: "large"})
	require.NoError(t, err)
	defer file.Close()
	read, err := io.ReadAll(file)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(content, read))

	require.NoError(t, leader.Start(ctx))
	i.requireThreeCopies(ctx, t)
	assert.Equal(t, "1\n", i.temporal.query(t, "temporal", "select count(*) from current_executions where workflow_id like '%/survivor'"))
	ok(session.Do(ctx, &events.SessionClose{}))
}

type onWrite func()

func (f onWrite) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}

// requireThreeCopies waits until every stream, bucket and consumer has a leader and two current followers.
func (i installation) requireThreeCopies(ctx context.Context, t *testing.T) {
	t.Helper()
	js, err := jetstream.New(i.conn)
	require.NoError(t, err)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		groups := map[string]*jetstream.ClusterInfo{}
		list := js.ListStreams(ctx)
		for info := range list.Info() {
			groups[info.Config.Name] = info.Cluster
		}
		require.NoError(c, list.Err())
		for _, name := range []string{events.InStream, events.OutStream, "KV_LULLWAKE_SESSIONS", "OBJ_" + events.ObjectBucket(catalog.DefaultName)} {
			require.Contains(c, groups, name)
		}
		in, err := js.Stream(ctx, events.InStream)
		require.NoError(c, err)
		consumers := in.ListConsumers(ctx)
		for info := range consumers.Info() {
			groups["consumer "+info.Name] = info.Cluster
		}
		require.NoError(c, consumers.Err())
		for name, group := range groups {
			require.NotEmpty(c, group.Leader, name)
			require.Len(c, group.Replicas, 2, name)
			require.True(c, group.Replicas[0].Current && group.Replicas[1].Current, name)
		}
	}, harness.Patience, 250*time.Millisecond)
}
