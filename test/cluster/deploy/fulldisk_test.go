//go:build cluster

package deploy

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/lullwake/lullwake/internal/dev/child"
	"github.com/lullwake/lullwake/internal/dev/ports"
	"github.com/lullwake/lullwake/test/harness"
	"github.com/lullwake/lullwake/test/harness/cluster"
)

// The cluster does not enforce a volume's size, so the test plays the kubelet.
func TestANATSWhoseDiskWasFullIsRestarted(t *testing.T) {
	node, err := cluster.FindNode(harness.Cluster(t).Host)
	if err != nil {
		t.Skipf("it needs the cluster that make cluster-up starts: %v", err)
	}
	sets := all[appsv1.StatefulSet](t, render(t, "dev"), "StatefulSet")
	liveness := sets[slices.IndexFunc(sets, func(set appsv1.StatefulSet) bool { return set.Name == "nats" })].Spec.Template.Spec.Containers[0].LivenessProbe
	require.NotNil(t, liveness)

	disk := "/run/" + harness.UniqueName()
	require.NoError(t, node.MountDisk(disk, 1<<20))
	t.Cleanup(func() { require.NoError(t, node.UnmountDisk(disk)) })
	block, err := ports.Reserve(0)
	require.NoError(t, err)
	defer block.Close()
	address, monitor := ports.Address(block.Port(0)), ports.Address(block.Port(1))
	shipped, err := os.ReadFile("../../../deploy/kustomize/components/nats/nats.conf")
	require.NoError(t, err)
	config := filepath.Join(t.TempDir(), "nats.conf")
	local := strings.NewReplacer("http_port: 8222", fmt.Sprintf("listen: %q\nhttp: %q", address, monitor), "/data", node.Path(disk), "$NATS_PASSWORD", "secret")
	require.NoError(t, os.WriteFile(config, []byte(local.Replace(string(shipped))), 0o600))

	alive := func() bool {
		response, err := http.Get("http://" + monitor + liveness.HTTPGet.Path)
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	}
	start := func() (*child.Process, jetstream.JetStream) {
		server, err := child.Start(exec.Command(harness.Binary(t, "nats-server"), "--config", config))
		require.NoError(t, err)
		t.Cleanup(server.Kill)
		require.Eventually(t, alive, harness.Patience, 50*time.Millisecond)
		conn, err := nats.Connect(address, nats.UserInfo("lullwake", "secret"), nats.NoReconnect())
		require.NoError(t, err)
		t.Cleanup(conn.Close)
		js, err := jetstream.New(conn)
		require.NoError(t, err)
		return server, js
	}
	publish := func(js jetstream.JetStream) (*jetstream.PubAck, error) {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		return js.Publish(ctx, "event", make([]byte, 50<<10))
	}

	server, js := start()
	_, err = js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "event"})
	require.NoError(t, err)
	var acknowledged uint64
	for ack, err := publish(js); err == nil; ack, err = publish(js) {
		acknowledged = ack.Sequence
	}
	require.NotZero(t, acknowledged)
	require.NoError(t, node.ResizeDisk(disk, 8<<20))
	_, err = publish(js)
	require.Error(t, err, "NATS now writes again by itself, and needs no probe for that")
	require.False(t, alive())

	server.Kill()
	_, js = start()
	ack, err := publish(js)
	require.NoError(t, err)
	require.Equal(t, acknowledged+1, ack.Sequence)
}
