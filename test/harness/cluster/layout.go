package cluster

import (
	"fmt"
	"os"
	"regexp"
)

// nameVariable picks a cluster other than the machine's usual one.
const nameVariable = "LULLWAKE_TEST_CLUSTER"

// suffix ends the name of all that the cluster has on the host.
var suffix = func() string {
	if name := os.Getenv(nameVariable); name != "" {
		return "-" + name
	}
	return ""
}()

// checkName keeps the name from leading out of the folders that Down deletes.
func checkName() error {
	if !regexp.MustCompile(`^(-[a-z0-9]{1,20})?$`).MatchString(suffix) {
		return fmt.Errorf("%s must be up to 20 of a-z and 0-9, not %q", nameVariable, suffix[1:])
	}
	return nil
}

// The cluster belongs to the machine, not to a checkout. One fixed folder lets
// any checkout find it or its remains, and keeps socket paths short.
var (
	stateDir         = "/var/cache/lullwake-cluster" + suffix
	configDir        = stateDir + "/config"
	logDir           = stateDir + "/log"   // the node's /var/log
	libDir           = stateDir + "/lib"   // the node's /var/lib
	toolsDir         = stateDir + "/tools" // where the node mounts the toolbox
	volumesDir       = stateDir + "/volumes"
	containerdSocket = stateDir + "/containerd.sock"
	nodeLockFile     = stateDir + "/node.lock"
	hostKubeconfig   = stateDir + "/kubeconfig"
	nodeKubeconfig   = configDir + "/kubeconfig"
	certFile         = configDir + "/cert.pem"
	keyFile          = configDir + "/key.pem"

	commandLockFile = "/run/lullwake-cluster" + suffix + ".lock"
	cgroupName      = "lullwake-cluster" + suffix
)

// These exist only in the node's network namespace, so they clash with nothing.
const (
	nodeName     = "lullwake-node"
	bridge       = "pods"
	nodeIP       = "10.244.0.1"
	podCIDR      = "10.244.0.0/24"
	serviceCIDR  = "10.96.0.0/16"
	apiServiceIP = "10.96.0.1"
	apiAddress   = "127.0.0.1:6443"
)
