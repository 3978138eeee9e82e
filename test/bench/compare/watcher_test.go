//go:build linux && cluster

package compare

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	temporalclient "go.temporal.io/sdk/client"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	sandboxapi "sigs.k8s.io/agent-sandbox/api/v1beta1"
	sandboxclient "sigs.k8s.io/agent-sandbox/clients/k8s/clientset/versioned/typed/api/v1beta1"
	claimclient "sigs.k8s.io/agent-sandbox/clients/k8s/extensions/clientset/versioned/typed/api/v1beta1"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/ring"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
	"github.com/lullwake/lullwake/pkg/sandbox/kube"
	"github.com/lullwake/lullwake/test/harness"
	"github.com/lullwake/lullwake/test/harness/cluster"
)

// watcherMemory is the most that a watcher has had once it has loaded and reported n suspended
// sandboxes. They are copies, in the real API server, of the objects of a real sleeper.
func watcherMemory(b *testing.B, n int) float64 {
	const installation = "copies"
	require.Equal(b, "bench", os.Getenv("LULLWAKE_TEST_CLUSTER"), "this freezes the cluster's controllers, so it needs the one that make bench throws away")
	stack := harness.Start(b)
	original := connect(b, stack).Session("original")
	require.NoError(b, echo(b, original))
	must(b, original, &events.SessionSuspend{})
	status, err := original.Status(b.Context())
	require.NoError(b, err)

	node, err := cluster.FindNode(stack.REST.Host)
	require.NoError(b, err)
	require.NoError(b, errors.Join(node.Freeze(cluster.SandboxController), node.Freeze(cluster.ControllerManager)))
	copySleeper(b, stack.REST, status.Sandbox, installation, n)

	// A workflow that nobody runs keeps the report of one copy.
	last := ring.WorkflowID(events.Address{Tenant: "default", Session: copyName(n - 1)})
	_, err = stack.TemporalClient.ExecuteWorkflow(b.Context(), temporalclient.StartWorkflowOptions{ID: last, TaskQueue: "nobody"}, "nothing")
	require.NoError(b, err)
	watcher := harness.Launch(b, nil, "lullwake-watcher",
		"--temporal-address", stack.TemporalAddress, "--kubeconfig", harness.Kubeconfig(b), "--installation", installation)
	var reported sandbox.Status
	for deadline := time.Now().Add(3 * harness.Patience); reported.Phase == ""; time.Sleep(time.Second) {
		require.True(b, time.Now().Before(deadline), "the watcher has not reported the copy")
		history := stack.History(b, last, "").Events
		if i := slices.IndexFunc(history, func(e *historypb.HistoryEvent) bool {
			return e.GetEventType() == enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED
		}); i >= 0 {
			require.NoError(b, json.Unmarshal(history[i].GetWorkflowExecutionSignaledEventAttributes().GetInput().GetPayloads()[0].GetData(), &reported))
		}
	}
	require.Equal(b, sandbox.PhaseSuspended, reported.Phase)
	for before := time.Duration(0); harness.CPUTime(b, watcher.Pid())-before > 20*time.Millisecond; time.Sleep(time.Second) {
		before = harness.CPUTime(b, watcher.Pid())
	}
	defer watcher.Stop()
	return harness.MemoryMiB(b, watcher.Pid(), "VmHWM")
}

func copyName(i int) string { return fmt.Sprintf("copy-%05d", i) }

// copySleeper has the provider make the claims, and then does the frozen controller's part.
func copySleeper(b *testing.B, shared *rest.Config, name, installation string, n int) {
	const namespace = catalog.DefaultNamespace
	ctx, unlimited := b.Context(), rest.CopyConfig(shared)
	unlimited.QPS = -1
	claims := claimclient.NewForConfigOrDie(unlimited).SandboxClaims(namespace)
	sandboxes := sandboxclient.NewForConfigOrDie(unlimited).Sandboxes(namespace)
	volumes := coreclient.NewForConfigOrDie(unlimited).PersistentVolumeClaims(namespace)
	box, err := sandboxes.Get(ctx, name, metav1.GetOptions{})
	require.NoError(b, err)
	volume, err := volumes.Get(ctx, "workspace-"+name, metav1.GetOptions{})
	require.NoError(b, err)
	claim, err := claims.Get(ctx, metav1.GetControllerOf(box).Name, metav1.GetOptions{})
	require.NoError(b, err)

	provider, err := kube.New(kube.Config{REST: unlimited, Installation: installation})
	require.NoError(b, err)
	require.NoError(b, inParallel(n, func(i int) error {
		ref := sandbox.Ref{Tenant: "default", Session: copyName(i), Incarnation: 1, Namespace: namespace}
		_, err := provider.Create(ctx, sandbox.Spec{Ref: ref, Pools: []string{claim.Spec.WarmPoolRef.Name}})
		return err
	}))
	made, err := claims.List(ctx, metav1.ListOptions{LabelSelector: kube.Selector(installation)})
	require.NoError(b, err)
	require.Len(b, made.Items, n)

	like := func(original metav1.ObjectMeta, name string, owner *metav1.OwnerReference) metav1.ObjectMeta {
		return metav1.ObjectMeta{Name: name, Labels: original.Labels, Annotations: original.Annotations, OwnerReferences: []metav1.OwnerReference{*owner}}
	}
	require.NoError(b, inParallel(n, func(i int) error {
		c := &made.Items[i]
		s, err := sandboxes.Create(ctx, &sandboxapi.Sandbox{
			ObjectMeta: like(box.ObjectMeta, c.Name, metav1.NewControllerRef(c, claimapi.GroupVersion.WithKind("SandboxClaim"))), Spec: box.Spec,
		}, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		s.Status, c.Status = *box.Status.DeepCopy(), claim.Status
		for i := range s.Status.Conditions {
			s.Status.Conditions[i].ObservedGeneration = s.Generation
		}
		c.Status.SandboxStatus.Name = s.Name
		_, volumeErr := volumes.Create(ctx, &corev1.PersistentVolumeClaim{
			ObjectMeta: like(volume.ObjectMeta, "workspace-"+s.Name, metav1.NewControllerRef(s, sandboxapi.GroupVersion.WithKind("Sandbox"))), Spec: volume.Spec,
		}, metav1.CreateOptions{})
		_, sandboxErr := sandboxes.UpdateStatus(ctx, s, metav1.UpdateOptions{})
		_, claimErr := claims.UpdateStatus(ctx, c, metav1.UpdateOptions{})
		return errors.Join(volumeErr, sandboxErr, claimErr)
	}))
}
