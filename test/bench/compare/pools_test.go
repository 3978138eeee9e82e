//go:build linux && cluster

package compare

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/test/harness"
)

// benchLabel is on the pods of both sides, on the node while they may start, and on the baseline's
// claims. It also begins the names of their pools and templates.
const benchLabel = "benchmark"

func newPool(namespace *harness.Namespace, members int, edits ...func(*harness.Template)) string {
	name := benchLabel + "-" + harness.UniqueName()
	namespace.AddTemplate(name, append(edits, func(template *harness.Template) {
		pod := &template.Spec.PodTemplate
		pod.ObjectMeta.Labels = labels.Merge(pod.ObjectMeta.Labels, labels.Set{benchLabel: "true"})
		pod.Spec.NodeSelector = map[string]string{benchLabel: "true"}
	})...)
	namespace.AddPool(name, name, int32(members), claimapi.RecreateSandboxWarmPoolUpdateStrategyType)
	return name
}

// letPodsStart holds back only the benchmark's new pods, so a run that is killed harms no other test.
func letPodsStart(b *testing.B, namespace *harness.Namespace, let bool) {
	nodes, err := namespace.Core.Nodes().List(b.Context(), metav1.ListOptions{})
	require.NoError(b, err)
	for _, node := range nodes.Items {
		patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:"%t"}}}`, benchLabel, let)
		_, err := namespace.Core.Nodes().Patch(b.Context(), node.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		require.NoError(b, err)
	}
}

// clearAway deletes what a part or a killed run has left, and waits until its pods are gone.
func clearAway(b *testing.B, n *harness.Namespace) {
	ctx, all := context.Background(), metav1.ListOptions{}
	remove := func(remove func(context.Context, string, metav1.DeleteOptions) error, name, pool string) {
		if !strings.HasPrefix(pool, benchLabel) {
			return
		}
		if err := remove(ctx, name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
			require.NoError(b, err)
		}
	}
	pools, err := n.Extensions.SandboxWarmPools(n.Name).List(ctx, all)
	require.NoError(b, err)
	for _, pool := range pools.Items {
		remove(n.Extensions.SandboxWarmPools(n.Name).Delete, pool.Name, pool.Name)
		remove(n.Extensions.SandboxTemplates(n.Name).Delete, pool.Name, pool.Name)
	}
	await(b, "the benchmark's pods to go", func() bool {
		claims, err := n.Extensions.SandboxClaims(n.Name).List(ctx, all)
		require.NoError(b, err)
		for _, claim := range claims.Items {
			remove(n.Extensions.SandboxClaims(n.Name).Delete, claim.Name, claim.Spec.WarmPoolRef.Name)
		}
		pods, err := n.Core.Pods(n.Name).List(ctx, metav1.ListOptions{LabelSelector: benchLabel})
		return err == nil && len(pods.Items) == 0
	})
}
