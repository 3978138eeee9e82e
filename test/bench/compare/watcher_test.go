//go:build linux && cluster

package compare

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	historypb "go.temporal.io/api/history/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lullwake/lullwake/internal/ring"
	"github.com/lullwake/lullwake/pkg/sandbox"
	"github.com/lullwake/lullwake/pkg/sandbox/kube"
	"github.com/lullwake/lullwake/test/harness"
)

// mirror gives each sleeper the objects that it would have on Kubernetes. The provider and the
// controller make them, in a namespace that allows no pod: the node could not start so many.
// watch starts a watcher of them, and returns it once it has told every sleeper's workflow.
func (d *dormitory) mirror() (watch func() *harness.Process) {
	namespace, installation := harness.NewNamespace(d.B), harness.UniqueName()
	_, err := namespace.Core.ResourceQuotas(namespace.Name).Create(d.Context(), &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Name: "no-pods"},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("0")}},
	}, metav1.CreateOptions{})
	require.NoError(d, err)
	pool, unlimited := namespace.NewPool(0), harness.Cluster(d)
	unlimited.QPS = -1
	provider, err := kube.New(kube.Config{REST: unlimited, Installation: installation})
	require.NoError(d, err)
	require.NoError(d, inParallel(d.sleepers, func(i int) error {
		ctx, cancel := patience(d.B)
		defer cancel()
		address := d.session(i).Address()
		ref := sandbox.Ref{Tenant: address.Tenant, Session: address.Session, Incarnation: 1, Namespace: namespace.Name}
		status, err := provider.Create(ctx, sandbox.Spec{Ref: ref, Pools: []string{pool}})
		for err == nil && status.Phase != sandbox.PhaseSuspended {
			time.Sleep(200 * time.Millisecond)
			status, err = provider.Suspend(ctx, ref, 1)
		}
		return err
	}))

	return func() *harness.Process {
		config := filepath.Join(d.TempDir(), "profiles.yaml")
		require.NoError(d, os.WriteFile(config, []byte("tenants: {default: {namespace: "+namespace.Name+"}}"), 0o600))
		watcher := harness.Launch(d.B, nil, "lullwake-watcher",
			append(d.TemporalFlags(), "--kubeconfig", harness.Kubeconfig(d), "--installation", installation, "--config", config)...)
		for i := range d.sleepers {
			await(d.B, "the watcher's report", func() bool {
				return slices.ContainsFunc(d.History(d.B, ring.WorkflowID(d.session(i).Address()), "").Events, func(e *historypb.HistoryEvent) bool {
					var reported sandbox.Status
					input := e.GetWorkflowExecutionSignaledEventAttributes().GetInput().GetPayloads()
					return len(input) > 0 && json.Unmarshal(input[0].GetData(), &reported) == nil &&
						reported.Ref.Namespace == namespace.Name && reported.Phase == sandbox.PhaseSuspended
				})
			})
		}
		return watcher
	}
}
