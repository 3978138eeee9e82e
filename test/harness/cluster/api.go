package cluster

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	agents "sigs.k8s.io/agent-sandbox/clients/k8s/clientset/versioned"
	extensions "sigs.k8s.io/agent-sandbox/clients/k8s/extensions/clientset/versioned"
)

// clients reach one cluster.
type clients struct {
	kubeconfig string
	rest       *rest.Config
	core       kubernetes.Interface
	agents     agents.Interface
	extensions extensions.Interface
}

// connect takes a kubeconfig's path, or a list of them as in $KUBECONFIG.
func connect(kubeconfig string) (*clients, error) {
	rules := &clientcmd.ClientConfigLoadingRules{Precedence: filepath.SplitList(kubeconfig)}
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig %q: %w", kubeconfig, err)
	}
	config.QPS = -1
	c := &clients{kubeconfig: kubeconfig, rest: config}
	var errs [3]error
	c.core, errs[0] = kubernetes.NewForConfig(config)
	c.agents, errs[1] = agents.NewForConfig(config)
	c.extensions, errs[2] = extensions.NewForConfig(config)
	return c, errors.Join(errs[:]...)
}

// apply hands args, which name manifests, to kubectl apply.
func (c *clients) apply(ctx context.Context, kubectl string, args ...string) error {
	return run(command(ctx, []string{"KUBECONFIG=" + c.kubeconfig}, kubectl,
		append([]string{"apply", "--server-side", "--force-conflicts"}, args...)...))
}

func checkPath(ctx context.Context, api kubernetes.Interface, path string) error {
	return api.CoreV1().RESTClient().Get().AbsPath(path).Do(ctx).Error()
}

func (c *clients) checkNodeReady(ctx context.Context) error {
	node, err := c.core.CoreV1().Nodes().Get(ctx, nodeName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status != corev1.ConditionTrue {
			return errors.New(condition.Message)
		}
	}
	if len(node.Spec.Taints) > 0 {
		return fmt.Errorf("it has the taint %s", node.Spec.Taints[0].Key)
	}
	return nil
}
