package cluster

import (
	"context"
	"fmt"
	"os"
	"syscall"
)

// Kubeconfig returns the path of the running cluster's own kubeconfig, for this program's network.
func Kubeconfig() string {
	if Entered() {
		return nodeKubeconfig
	}
	return hostKubeconfig
}

// Entered reports whether this program is in the node's network.
func Entered() bool { return os.Getenv("KUBECONFIG") == nodeKubeconfig }

// EnterNode starts this program again in the node's network, with $KUBECONFIG set to suit, and
// returns in that second run. The program and all that it starts then reach the addresses of
// pods, as the kubelet does, and nothing outside the cluster.
func EnterNode() error {
	if Entered() {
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
	// Once inside, nothing can be fetched.
	tools, err := userToolbox()
	if err != nil {
		return err
	}
	if err := tools.ensure(context.Background(), temporalBundle, garageBundle); err != nil {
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
