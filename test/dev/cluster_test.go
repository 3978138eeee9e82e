//go:build cluster

package dev

import (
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

	assert.Contains(t, f.refusal(), "live on the kubernetes provider")
	session = f.start("--provider=kubernetes").session("demo")
	assert.Equal(t, "kept\n", session.Run("cat f"))
	session.OK(session.Send(&events.SessionClose{}))
}
