package cluster

// The cluster belongs to the machine, not to a checkout. One fixed folder lets
// any checkout find it or its remains, and keeps socket paths short.
const (
	stateDir         = "/var/cache/lullwake-cluster"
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

	commandLockFile = "/run/lullwake-cluster.lock"
	cgroupName      = "lullwake-cluster"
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
