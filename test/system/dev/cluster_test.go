//go:build cluster

package dev

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/lullwake/lullwake/internal/jsonfile"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

func TestKubernetesNeedsOnlyAKubeconfig(t *testing.T) {
	f := newFolder(t)
	f.env = append(f.env, "KUBECONFIG="+harness.Kubeconfig(t))
	var manifest struct{ Installation string }
	t.Cleanup(func() { harness.DeleteClaims(t, harness.Cluster(t), manifest.Installation) })
	dev := f.start("--provider=kubernetes")
	require.NoError(t, jsonfile.Read(f.path("dev.json"), &manifest))

	session := dev.session("demo")
	host := session.Run("echo kept > f; uname -n")
	assert.Equal(t, session.AwaitState(events.StateIdle).Sandbox+"\n", host)
	assert.NotContains(t, dev.output(), "no security boundary")
	dev.stop()

	assert.Contains(t, f.refusal("--provider=local"), "live on the kubernetes provider")

	// Another cluster, with a context and a namespace of the same names.
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"kind": "Namespace", "apiVersion": "v1", "metadata": {"name": "lullwake-sandboxes", "uid": "other"}}`)
	}))
	defer other.Close()
	kubeconfig, err := clientcmd.LoadFromFile(harness.Kubeconfig(t))
	require.NoError(t, err)
	kubeconfig.Clusters[kubeconfig.Contexts[kubeconfig.CurrentContext].Cluster] = &clientcmdapi.Cluster{Server: other.URL}
	kubeconfig.AuthInfos = nil
	elsewhere := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(*kubeconfig, elsewhere))
	f.env = append(f.env, "KUBECONFIG="+elsewhere)
	assert.Regexp(t, `live in another cluster.*\n.*--forget cluster`, f.refusal())

	// The folder remembers its provider and its cluster.
	f.env = append(f.env, "KUBECONFIG=")
	dev = f.start()
	session = dev.session("demo")
	assert.Equal(t, "kept\n", session.Run("cat f"))
	session.OK(session.Send(&events.SessionClose{}))
	dev.stop()

	// As after the cluster has been made anew.
	var stored map[string]any
	require.NoError(t, jsonfile.Read(f.path("dev.json"), &stored))
	stored["settings"].(map[string]any)["cluster"] = "lullwake-sandboxes/earlier"
	require.NoError(t, jsonfile.Write(f.path("dev.json"), stored))
	assert.Contains(t, f.refusal(), "--forget cluster")
	f.start("--forget=cluster")
}

func TestDevWithPods(t *testing.T) { harness.AlsoOnPods(t, TestDoctorFindsDevByItself) }
