//go:build cluster

package dev

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/dev/jsonfile"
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
	elsewhere := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(elsewhere, []byte("{current-context: other, contexts: [{name: other}]}"), 0o600))
	f.env = append(f.env, "KUBECONFIG="+elsewhere)
	assert.Contains(t, f.refusal(), `and the current one is "other"`)

	// The folder remembers its provider and its cluster.
	f.env = append(f.env, "KUBECONFIG=")
	session = f.start().session("demo")
	assert.Equal(t, "kept\n", session.Run("cat f"))
	session.OK(session.Send(&events.SessionClose{}))
}
