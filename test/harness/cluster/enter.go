package cluster

import (
	"fmt"
	"os"
	"syscall"
)

// Kubeconfig returns the path of the running cluster's own kubeconfig, for this program's network.
func Kubeconfig() string {
	if entered() {
		return nodeKubeconfig
	}
	return hostKubeconfig
}

func entered() bool { return os.Getenv("KUBECONFIG") == nodeKubeconfig }

// EnterNode starts this program again in the node's network, with $KUBECONFIG set to suit, and
// returns in that second run. The program and all that it starts then reach the addresses of
// pods, as the kubelet does, and nothing outside the cluster.
func EnterNode() error {
	if entered() {
		return nil
	}
	api, err := connect(hostKubeconfig)
	if err != nil {
		return fmt.Errorf("the test cluster is not up; make cluster-up starts it: %w", err)
	}
	node, err := FindNode(api.rest.Host)
	if err != nil {
		return err
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	if err := os.Setenv("KUBECONFIG", nodeKubeconfig); err != nil {
		return err
	}
	return node.Network().Inside(func() error { return syscall.Exec(program, os.Args, os.Environ()) })
}
