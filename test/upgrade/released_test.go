//go:build upgrade

package upgrade

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/lullwake/lullwake/test/harness"
	"github.com/lullwake/lullwake/test/harness/cluster"
)

// startReleased starts the released services, with the released runner. upgrade does what
// docs/upgrades.md says: it replaces the programs, and on Kubernetes the templates.
func startReleased(t *testing.T) (stack *harness.Stack, upgrade func()) {
	bin, current := t.TempDir(), map[string]string{}
	install := func(name, program string) {
		require.NoError(t, os.RemoveAll(filepath.Join(bin, name)))
		require.NoError(t, os.Symlink(program, filepath.Join(bin, name)))
	}
	for _, name := range []string{"lullwake-ingest", "lullwake-worker", "lullwake-watcher", "lullwake-runner"} {
		current[name] = harness.Binary(t, name)
		install(name, harness.Released(t, name))
	}
	install("nats-server", harness.Binary(t, "nats-server"))
	t.Setenv("LULLWAKE_TEST_BIN", bin)

	lasting, fleeting, upgradeTemplates := "unused", "unused", func() {}
	if harness.OnKubernetes {
		lasting, fleeting, upgradeTemplates = releasedPools(t)
	}
	stack = harness.Start(t, harness.WithConfig(fmt.Sprintf(
		"profiles: {default: {pool: %s}, ephemeral: {pool: %s, ephemeral: true}}", lasting, fleeting)))

	return stack, func() {
		// As the changelog says, ingest goes first: a worker waits for the streams that it makes.
		services := []*harness.Process{stack.Ingest, stack.Worker, stack.Watcher}
		for _, service := range services {
			service.Stop()
		}
		for name, program := range current {
			install(name, program)
		}
		upgradeTemplates()
		for _, service := range services {
			service.Start()
		}
	}
}

// releasedPools makes pools of the released template, with a workspace that lasts and one that does not.
func releasedPools(t *testing.T) (lasting, fleeting string, upgrade func()) {
	node, err := cluster.FindNode(harness.Cluster(t).Host)
	require.NoError(t, err, "only the cluster of make cluster-up can be given the released runner")
	image, err := node.LoadRunnerImage(t.Context(), harness.Released(t, "lullwake-runner"))
	require.NoError(t, err)
	text, err := exec.CommandContext(t.Context(), "git", "show", harness.Release+":deploy/kustomize/base/sandboxes/template.yaml").Output()
	require.NoError(t, err)

	var current harness.Template
	asReleased := func(template *harness.Template) {
		current, template.Spec = *template, harness.Template{}.Spec
		require.NoError(t, yaml.Unmarshal(text, &struct{ Spec any }{&template.Spec}))
		pod := &template.Spec.PodTemplate.Spec
		pod.InitContainers[0].Image, pod.Containers[0].Image = image, cluster.WorkloadImage
	}
	asCurrent := func(template *harness.Template) { current.Spec.DeepCopyInto(&template.Spec) }
	ns := harness.DefaultNamespace(t)
	lasting, fleeting = ns.NewPool(0, asReleased), ns.NewPool(0, asReleased, harness.Ephemeral)
	return lasting, fleeting, func() {
		ns.EditTemplate(lasting, asCurrent)
		ns.EditTemplate(fleeting, func(template *harness.Template) {
			asCurrent(template)
			harness.Ephemeral(template)
		})
	}
}
